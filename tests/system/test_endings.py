"""A command or a guest that goes wrong gives a clear result, and leaves nothing behind."""

import json
import os
import select
import signal
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import PATIENCE, assert_refused, fields, finish, monitor_of, succeeded, wait_until


def traces(clones):
    return sorted(clones.home.rglob("*")), Path("/proc/self/mountinfo").read_text()


def run_tidily(clones, script, *options):
    """Runs a script, and checks that no process, file or mount is left."""
    before = traces(clones)
    arguments = clones.run_arguments(script, *options)
    process = clones.start(*arguments)
    monitor = monitor_of(process)
    result = finish(process)
    assert not monitor.exists()
    assert traces(clones) == before
    return result


def test_a_time_out_ends_a_command_that_ignores_signals(base):
    result = run_tidily(base, "trap '' TERM INT HUP; echo begun; sleep 1000", "--timeout=2s")
    assert (result.returncode, result.stdout) == (124, b"begun\n")
    assert result.stderr.count(b"\n") == 1
    assert b"timed out" in result.stderr


def test_a_time_out_kills_every_descendant(base):
    assert base.drive("descendants") == "before: 1\nafter: 0\n"


def test_a_time_out_holds_when_the_guests_kernel_is_wedged(base):
    wedge = "echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger"
    result = run_tidily(base, wedge, "--timeout=2s", "--json")
    assert (result.returncode, json.loads(result.stdout)["timed_out"]) == (124, True)


def test_a_fork_bomb_ends_at_its_time_out(base):
    bomb = "bomb() { bomb | bomb & }; bomb 2>/dev/null; exec sleep 1000"
    result = run_tidily(base, bomb, "--timeout=3s", "--json")
    assert (result.returncode, json.loads(result.stdout)["timed_out"]) == (124, True)


def test_a_memory_hog_is_killed_and_reported(base):
    result = run_tidily(base, ["probe", "hog"], "--json")
    assert result.returncode == 128 + signal.SIGKILL
    assert json.loads(result.stdout)["oom_killed"]


@pytest.mark.parametrize(
    ("script", "phrases"),
    [
        ("echo c >/proc/sysrq-trigger", ["had a kernel panic", "sysrq triggered crash"]),
        ("poweroff -f", ["powered off"]),
        ("reboot -f", ["rebooted"]),
    ],
    ids=["panic", "power-off", "reboot"],
)
def test_a_guest_that_ends_says_how(base, script, phrases):
    assert_refused(run_tidily(base, script), *phrases)


def test_killing_jiffy_ends_its_vm(base):
    before = traces(base)
    process = base.run_until_ready("echo ready; while :; do :; done")
    monitor = os.pidfd_open(int(monitor_of(process).name))
    process.kill()
    assert select.select([monitor], [], [], PATIENCE)[0]
    os.close(monitor)
    assert traces(base) == before


def test_a_monitor_that_is_killed_is_reported(base):
    process = base.run_until_ready("echo ready; sleep 1000")
    os.kill(int(monitor_of(process).name), signal.SIGKILL)
    assert_refused(finish(process), "the monitor was killed by signal 9")


def test_a_command_survives_a_stop_and_a_continue_of_its_monitor(base):
    process = base.run_until_ready("echo ready; cat", "-i", stdin=PIPE)
    monitor = monitor_of(process)
    os.kill(int(monitor.name), signal.SIGSTOP)
    wait_until(lambda: fields(monitor / "status")["State"].startswith("T"))
    os.kill(int(monitor.name), signal.SIGCONT)
    assert succeeded(finish(process, b"still here")) == "still here"
