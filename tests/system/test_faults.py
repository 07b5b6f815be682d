"""A system call that fails in a boot, a restore or a save ends in a clear error, or is got over.

tests/faults does the work and the checks. The short run takes a sample of the calls.
"""

import subprocess

import pytest
from harness import BUILD, HOUR

FEWEST_CALLS = 90  # in any of the three
LONG = [pytest.mark.long, pytest.mark.time_limit(HOUR)]


@pytest.mark.parametrize(
    ("work", "stride"),
    [
        ("boot", 32),
        ("restore", 32),
        *(pytest.param(work, 1, marks=LONG) for work in ("boot", "restore", "save")),
    ],
)
def test_a_failed_system_call_is_reported_and_leaves_nothing_behind(base, work, stride):
    subject = BUILD / "tests/bare/guest.elf" if work == "boot" else "base"
    command = [BUILD / "tests/faults/faults", work, subject, str(stride)]
    result = subprocess.run(command, env=base.environment, capture_output=True, text=True)
    print(result.stdout)
    lines = result.stdout.splitlines()
    assert result.returncode == 0, ([line for line in lines if "wrong" in line], result.stderr)
    assert sum("not made" not in line for line in lines) >= FEWEST_CALLS // stride
    if stride == 1:
        base.output("snapshot", "verify", "base")
