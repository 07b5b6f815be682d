"""What one call costs, by count. The benchmark has the times."""

import json
import os
import subprocess

from harness import BUILD

# About half as much again as was counted. Before Linux 6.11, KVM maps each page at an exit.
MAPS_AHEAD = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= (6, 11)
BOUNDS = {
    "system_calls": 1,
    "exits": 1 if MAPS_AHEAD else 2500,
    "guest_faults": 1 if MAPS_AHEAD else 2400,
    "host_faults": 1,
}


def test_a_call_stays_within_its_system_calls_exits_and_page_faults(base):
    """By the least of several, since the guest's timers add to any one."""
    command = [BUILD / "tests/bench/trial", "count", "base", "-", "5", "0", "jiffy", "/bin/true"]
    lines = subprocess.check_output(command, env=base.environment).splitlines()
    least = {name: min(json.loads(line)[name] for line in lines) for name in BOUNDS}
    assert all(0 < least[name] <= bound for name, bound in BOUNDS.items()), least
