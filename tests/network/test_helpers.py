"""The helpers' jails, and their ends."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from attached import BUILD, PROGRAMS
from world import WEB

NAMESPACES = {"user", "mnt", "pid", "net", "ipc", "uts"}
DESCRIPTORS = {
    "gateway": r"socket:.*|/memfd:jiffy-network-log.*",
    "stack": r"socket:.*|anon_inode:\[eventfd\]",
}


@pytest.mark.parametrize(("name", "shared"), [("gateway", {"net"}), ("stack", set())])
def test_each_is_jailed_and_only_the_gateway_has_a_network(attach, name, shared):
    helper = Path("/proc", str(getattr(attach("--net"), name)))
    assert shared == {
        kind for kind in NAMESPACES if (helper / "ns" / kind).samefile(f"/proc/self/ns/{kind}")
    }
    assert list((helper / "root").iterdir()) == []
    status = dict(re.findall(r"(\w+):\s+(.*)", (helper / "status").read_text()))
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["Name"], status["NoNewPrivs"], status["Seccomp"]) == (f"jiffy-{name}", "1", "2")
    for fd in (helper / "fd").iterdir():
        is_hosts = name == "gateway" and fd.samefile("/etc/hosts")
        assert is_hosts or re.fullmatch(DESCRIPTORS[name], str(fd.readlink()))


@pytest.mark.parametrize("name", ["gateway", "stack"])
def test_one_that_is_killed_ends_the_link_and_is_named(attach, name):
    box = attach("--net")
    os.kill(getattr(box, name), signal.SIGKILL)
    assert box.link.recv(1) == b""
    box.finish()
    assert f"helper jiffy-{name} was killed by signal 9" in box.ending


def test_both_go_on_after_being_stopped(guest):
    box = guest("--net")
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in (box.gateway, box.stack):
            os.kill(pid, number)
    assert box.curl(f"{WEB}/hello").stdout == b"hello\n"


def test_nothing_passes_if_the_log_cannot_be_written(guest, world):
    box = guest("--net", "--net-log=/dev/full")
    with box.start("curl", "-qs", f"{WEB}/hello") as client:
        box.wire.wait()
        client.kill()
    box.finish()
    assert "cannot write the log (No space left on device)" in box.ending
    assert world.http.seen == []


def test_a_libslirp_that_would_pass_the_stand_ins_by_is_refused(tmp_path):
    (tmp_path / "jiffy-gateway").symlink_to(BUILD / "prefix/libexec/jiffy/jiffy-gateway")
    (tmp_path / "jiffy-stack").symlink_to(PROGRAMS / "other-stack")
    command = [PROGRAMS / "attach", "0", "--allow=192.0.2.1"]
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    result = subprocess.run(command, env={"JIFFY_LIBEXEC": tmp_path}, **streams)
    assert "cannot use this host's libslirp, which calls accept4" in result.stderr
