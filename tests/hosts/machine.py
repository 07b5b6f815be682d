"""A running test host, with this build of Jiffy and BusyBox on it. Nothing on it is kept."""

import base64
import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import emulators
import kernels
from tools import run

BUILD = Path(os.environ["JIFFY_BUILD"])
ORDINARY_ID = 54321
DISK_SIZE = 8192 * 16 * 63 * 512  # whole cylinders, for Bochs
PATIENCE = 1200

BARE_TESTS = [path.name for path in sorted(BUILD.glob("tests/bare/test_*")) if not path.suffix]
FROM_BUILD = [
    "sdk/examples/pool",
    "tests/bare/guest.elf",
    "tests/system/probe.ext4",
    *(f"tests/bare/{name}" for name in BARE_TESTS),
]


def copy_to(root, source, path):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def make_disk(folder):
    root = folder / "root"
    shutil.copytree(
        BUILD / "prefix", root / "build/prefix", ignore=shutil.ignore_patterns("*emulate*")
    )
    for name in FROM_BUILD:
        copy_to(root, BUILD / name, f"build/{name}")
    copy_to(root, shutil.which("setpriv"), "usr/bin/setpriv")
    programs = [path for path in root.rglob("*") if path.is_file() and os.access(path, os.X_OK)]
    needs = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for library in set(re.findall(r"(/\S+) \(0x", needs)):
        copy_to(root, library, library)
    copy_to(root, shutil.which("busybox"), "bin/busybox")
    copy_to(root, Path(__file__).with_name("init"), "init")
    for name in ("dev", "home", "proc", "run", "sys", "tmp"):
        (root / name).mkdir()
    run(["chmod", "-R", "a+rX", root])

    with (folder / "disk").open("wb") as disk:
        disk.truncate(DISK_SIZE)
    options = ["-O", "^has_journal", "-E", "lazy_itable_init=0", "-N", "8192"]
    run(["mkfs.ext4", "-q", *options, "-d", root, folder / "disk"])


class Machine:
    def __init__(self, host, folder, connection):
        self.host, self.folder, self.connection = host, folder, connection

    @property
    def console(self):
        """With the emulator's own last words."""
        files = [self.folder / name for name in ("console", "screen")]
        return "".join(file.read_text(errors="replace")[-1000:] for file in files if file.exists())

    def receive_line(self):
        line = b""
        while not line.endswith(b"\n"):
            try:
                received = self.connection.recv(1 << 16)
            except TimeoutError:
                raise AssertionError(f"the host does not answer:\n{self.console}") from None
            assert received, f"the host has ended:\n{self.console}"
            line += received
        return line

    def call(self, script):
        """Runs a shell script as root."""
        self.connection.sendall(base64.b64encode(script.encode()) + b"\n")
        status, *streams = self.receive_line().split(b",")
        texts = (base64.b64decode(stream).decode(errors="replace") for stream in streams)
        return subprocess.CompletedProcess(script, int(status), *texts)

    def output(self, script):
        result = self.call(script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


class Account:
    """Somebody on the test host, with a state folder of their own."""

    def __init__(self, computer, number):
        self.computer, self.number, self.home = computer, number, f"/home/{number}"
        computer.output(f"mkdir -p {self.home}/snapshots && chown -R {number} {self.home}")

    def wrap(self, script):
        identity = f"--reuid={self.number} --regid={self.number} --clear-groups"
        return f"JIFFY_HOME={self.home} /usr/bin/setpriv {identity} sh -ec {shlex.quote(script)}"

    def call(self, script):
        return self.computer.call(self.wrap(script))

    def output(self, script):
        return self.computer.output(self.wrap(script))


@contextlib.contextmanager
def boot(host, folder):
    kernels.install(host, folder)
    make_disk(folder)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        (folder / "screen").open("w") as screen,
    ):
        command = emulators.prepare(host, folder, listener.getsockname()[1])
        streams = {"stdin": subprocess.DEVNULL, "stdout": screen, "stderr": screen}
        with subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *command], cwd=folder, **streams
        ) as emulator:
            try:
                listener.settimeout(60)
                with listener.accept()[0] as connection:
                    connection.settimeout(PATIENCE)
                    machine = Machine(host, folder, connection)
                    assert machine.receive_line().endswith(b"ready\n")
                    yield machine
            finally:
                emulator.kill()
