"""One pair of network helpers, held by attach.c."""

import array
import json
import os
import socket
import subprocess
from pathlib import Path
from subprocess import PIPE

from world import GATEWAY, GUEST, PATIENCE, inside, ip, new_namespace

BUILD = Path(os.environ["JIFFY_BUILD"])
PROGRAMS = BUILD / "tests/network"
GUEST_MAC = "02:4a:49:46:59:02"

# Takes the two files, and then a command.
WITH_GUEST_FILES = (
    'mount --bind "$1" /etc/resolv.conf; mount --bind "$2" /etc/hosts; shift 2; exec "$@"'
)


class Attached:
    def __init__(self, world, options, variables=None):
        self.world, self.wire, self.log = world, None, None
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                self.holder = subprocess.Popen(
                    [PROGRAMS / "attach", str(theirs.fileno()), *options],
                    **dict.fromkeys(("stdin", "stdout", "stderr"), PIPE),
                    pass_fds=[theirs.fileno()],
                    env={"JIFFY_LIBEXEC": BUILD / "prefix/libexec/jiffy", **(variables or {})},
                    text=True,
                )
            numbers, fds, _, _ = socket.recv_fds(ours, 1024, 1)
        assert fds, self.holder.communicate()[1]
        self.link = socket.socket(fileno=fds[0])
        self.link.settimeout(PATIENCE)
        self.gateway, self.stack, proxy, *self.ports = array.array("I", numbers)
        self.proxy, self.certificates = Path("/proc", str(proxy)), world.folder / "trusted.pem"
        authority = "".join(iter(self.holder.stdout.readline, "\f\n"))
        self.certificates.write_text(world.certificate.read_text() + authority)
        self.resolver = world.folder / "guest-resolv.conf"
        self.resolver.write_text(f"nameserver {GATEWAY}\n")

    def plug_in(self, *arguments):
        self.namespace = new_namespace()
        with inside(self.namespace):
            self.wire = subprocess.Popen(
                [PROGRAMS / "wire", *arguments], stdin=self.link, stdout=PIPE
            )
            assert self.wire.stdout.readline() == b"ready\n"
            Path("/proc/sys/net/ipv6/conf/eth0/disable_ipv6").write_text("1")
            ip(
                "link set lo up",
                f"link set eth0 address {GUEST_MAC} up",
                f"address add {GUEST}/30 dev eth0",
                f"route add default via {GATEWAY}",
            )
        return self

    def start(self, *command, **given):
        wrapper = [
            "unshare",
            "--mount",
            "sh",
            "-ec",
            WITH_GUEST_FILES,
            "-",
            self.resolver,
            os.devnull,
        ]
        with inside(self.namespace):
            return subprocess.Popen([*wrapper, *command], env={"PATH": os.environ["PATH"]}, **given)

    def run(self, *command, feed=b""):
        process = self.start(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        output, errors = process.communicate(feed, PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def curl(self, *arguments, **given):
        return self.run("curl", "-qsS", "--cacert", self.certificates, *arguments, **given)

    def open_socket(self, kind=socket.SOCK_STREAM):
        with inside(self.namespace):
            made = socket.socket(type=kind)
        made.settimeout(PATIENCE)
        return made

    def connect(self, address, port, kind=socket.SOCK_STREAM):
        connection = self.open_socket(kind)
        connection.connect((address, port))
        return connection

    def finish(self):
        """Ends the link, as a monitor's end would. Returns the log."""
        if self.log is None:
            if self.wire:
                with self.wire:
                    self.wire.kill()
                os.close(self.namespace)
            self.link.close()
            self.text, self.ending = self.holder.communicate(timeout=PATIENCE)
            self.log = [json.loads(line) for line in self.text.splitlines()]
        return self.log

    def events(self, *fields, **wanted):
        """These fields of each entry that has the wanted values. It ends the network."""
        return [
            tuple(entry.get(field) for field in fields)
            for entry in self.finish()
            if wanted.items() <= entry.items()
        ]

    def refusals(self):
        """Each different refusal as its event, what it was for, and its reason."""
        assert "helper ended" in (self.finish(), self.ending)[1]
        return {
            (entry["event"], entry.get("name", entry.get("address")), entry["reason"])
            for entry in self.log
            if "reason" in entry
        }
