"""The limits on time in docs/limits.md. Each test waits one out, and so is long."""

import os
import signal

import pytest
from harness import BUILD, HOUR, assert_refused
from kept import Box, stop_all

pytestmark = [pytest.mark.long, pytest.mark.time_limit(HOUR)]


@pytest.fixture
def box(base):
    yield Box.start(base)
    stop_all(base)


def test_a_monitor_that_does_not_answer_is_ended(box):
    monitor = box.monitor
    os.kill(int(monitor.name), signal.SIGSTOP)
    assert_refused(box.jiffy.call("pause", box.name), "the monitor did not answer in time")
    assert not monitor.exists()


def test_a_process_that_cannot_freeze_fails_the_save_and_spares_the_sandbox(box):
    box.output("fsfreeze --freeze /; touch /waits & until grep -q ') D' /proc/$!/stat; do :; done")
    assert_refused(box.jiffy.call("fork", box.name), "do not freeze")
    box.output("fsfreeze --unfreeze /")
    box.fork().output("until [ -e /waits ]; do sleep 0.1; done")


def test_a_kernel_that_never_starts_the_agent_is_given_up(fresh):
    result = fresh.run(["true"], "--memory=64M", "--kernel", BUILD / "tests/bare/guest.elf")
    assert_refused(result, "did not finish booting in time", after_progress=True)
    assert fresh.json("snapshot", "ls") == []
