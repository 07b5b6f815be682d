"""Clocks and timers in a clone of an old snapshot."""

import re
import time

import pytest
from harness import HOUR, finish, succeeded
from kept import Box

# Each vCPU has a timer of its own, so each takes a turn.
SCRIPT = """
echo ready; date +%s; cat /uptime /proc/uptime
for cpu in $(seq 0 $(($(nproc) - 1))); do
    (taskset -c $cpu sleep 1; echo woke) &
done
wait; cat /proc/uptime; dmesg
"""
TROUBLE = r"(?im)^\[ *([0-9.]+)\] (.*(?:lockup|stall|watchdog|clocksource|warning|bug:).*)$"


def assert_keeps_time(clones, cpus, host_clock):
    before = host_clock()
    process = clones.run_until_ready(SCRIPT)
    began = time.monotonic()
    lines = [process.stdout.readline().decode() for _ in range(4 + cpus)]
    elapsed, after = time.monotonic() - began, host_clock()
    log = process.stdout.read().decode()
    succeeded(finish(process))

    date, at_snapshot, at_start, *wakings, at_end = (line.split()[0] for line in lines)
    assert before - 1 <= int(date) <= after
    assert 0 < float(at_start) - float(at_snapshot) < HOUR / 10
    assert wakings == ["woke"] * cpus
    assert 1 <= float(at_end) - float(at_start) < elapsed + 2
    assert 1 <= elapsed < 20
    assert "Linux version" in log
    since = float(at_snapshot)
    assert [text for stamp, text in re.findall(TROUBLE, log) if float(stamp) > since] == []


def test_time_is_right_an_hour_later_with_one_vcpu(base, an_hour_later):
    clones, host_clock = an_hour_later(base)
    assert_keeps_time(clones, 1, host_clock)


@pytest.mark.second_lane
def test_time_is_right_an_hour_later_with_four_vcpus(large, an_hour_later):
    clones, host_clock = an_hour_later(large)
    assert_keeps_time(clones, 4, host_clock)


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


@pytest.mark.long
@pytest.mark.own_host
def test_the_wall_clock_follows_a_step_of_the_hosts_and_keeps_a_commands_own_setting(base):
    box = Box.start(base)
    box.output("date -s @$(($(date +%s) - 1000))")
    lead = int(box.output("date +%s")) - time.time()
    assert -1030 < lead < -1000
    script = "t=$(date +%s); echo ready; while [ $(($(date +%s) - t)) -lt 3000 ]; do sleep 1; done"
    running = base.run_until_ready(script)
    step_clock(HOUR)
    try:
        assert abs(int(box.output("date +%s")) - time.time() - lead) < 10
        succeeded(finish(running))
    finally:
        step_clock(-HOUR)
    assert abs(int(box.output("date +%s")) - time.time() - lead) < 10
    box.stop()
