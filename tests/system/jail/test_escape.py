"""A probe in the monitor's place reaches no file, socket or process, and changes no layer.

All that it aims at is the test's own. Without the jail it reaches each of them.
"""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import PROGRAMS, assert_refused

SOURCE = (Path(__file__).parents[1] / "programs/jail_probe.c").read_text()
ATTEMPTS = re.findall(r"ATTEMPT\((?!function)(\w+)\)", SOURCE)
LEFT_TO_SECCOMP = {"change_mode", "map_code", "make_ring", "make_process"}
PASS_SECCOMP = {"signal_process", "write_target", "punch_target", "map_target"}
WALLS = ["user", "mount", "pid", "network", "ipc", "uts", "root", "uid", "capabilities", "seccomp"]
IPC_CREATE, IPC_REMOVE = 0o1000, 0


@pytest.fixture
def probe(base, folder):
    """A function that runs the probe, with the bait laid out for anyone to take."""
    libc = ctypes.CDLL(None)
    folder.chmod(0o777)
    program = shutil.copy(PROGRAMS / "vmm-jail-probe", folder)
    clones = base.sharing_snapshot(folder / "home")
    clones = clones.with_helpers(folder.name, {"jiffy-vmm": program})
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.SIG_IGN))
        memory = libc.shmget(os.getpid(), 1, IPC_CREATE | 0o666)
        stack.callback(libc.shmctl, memory, IPC_REMOVE, None)
        for name in (f"{folder}/socket", f"\0{folder}"):
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX))
        (folder / "socket").chmod(0o777)
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

        def run(attempt, *without, target="layer", as_root=True):
            (folder / "bait").write_text(f"{attempt} {target} {os.getpid()} {port} {folder}")
            user = clones if as_root else clones.as_ordinary_user(userfaultfd=False)
            options = [f"--unsafe-without={wall}" for wall in without]
            return user.run(["true"], *options, cwd=folder)

        yield run


def successes(result):
    assert_refused(result, "outcomes [")
    outcomes = re.search(r"\[(.*)]", result.stderr.decode())[1]
    assert set(outcomes) != {"."}
    return {name for name, outcome in zip(ATTEMPTS, outcomes, strict=True) if outcome == "Y"}


def test_without_the_jail_every_attempt_succeeds(probe):
    assert successes(probe("all", *WALLS, target="overlay")) == set(ATTEMPTS)


def test_in_the_jail_every_attempt_fails_or_is_fatal(probe):
    for attempt in ATTEMPTS:
        if attempt in PASS_SECCOMP:
            assert successes(probe(attempt)) == set()
        else:
            assert_refused(probe(attempt), "forbidden system call")


@pytest.mark.parametrize("as_root", [True, False], ids=["root", "ordinary user"])
def test_the_other_walls_hold_without_seccomp(probe, as_root):
    assert successes(probe("all", "seccomp", as_root=as_root)) <= LEFT_TO_SECCOMP
