"""What one call costs, by count. The benchmark has the times."""

import json
import os
import re
import subprocess

from harness import BUILD

# Before Linux 6.11, KVM takes an exit to map each page of the working set.
MAPS_AHEAD = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 11)

# Beside each, what an emulated host counts. On a slow one, the guest's timers add to them.
BOUNDS = {
    "system_calls": 2000,  # 1,476
    "exits": 500 if MAPS_AHEAD else 2500,  # 128
    "guest_faults": 350 if MAPS_AHEAD else 2400,  # 36
    "host_faults": 1300,  # 867
}


def test_a_call_stays_within_its_system_calls_exits_and_page_faults(base):
    command = [BUILD / "tests/bench/trial", "count", "base", "-", "5", "0", "jiffy", "/bin/true"]
    lines = subprocess.check_output(command, env=base.environment).splitlines()
    least = {name: min(json.loads(line)[name] for line in lines) for name in BOUNDS}
    assert all(0 < least[name] <= bound for name, bound in BOUNDS.items()), least
