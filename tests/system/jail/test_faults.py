"""A system call that fails in a boot, a restore or a save ends in a clear error, or is got over.

tests/faults does the work and the checks. The short run takes a sample of the calls.
"""

import subprocess

import pytest
from harness import BUILD, HOUR

FEWEST_CALLS = 90  # in any kind of work


def inject(clones, work, stride):
    subject = BUILD / "tests/bare/guest.elf" if work == "boot" else "base"
    command = [BUILD / "tests/faults/faults", work, subject, str(stride)]
    result = subprocess.run(command, env=clones.environment, capture_output=True, text=True)
    print(result.stdout)
    lines = result.stdout.splitlines()
    assert result.returncode == 0, ([line for line in lines if "wrong" in line], result.stderr)
    assert sum("not made" not in line for line in lines) >= FEWEST_CALLS // stride


@pytest.mark.parametrize("work", ["boot", "restore"])
def test_a_sample_of_failed_system_calls_is_reported(base, work):
    inject(base, work, 12)


@pytest.mark.long
@pytest.mark.time_limit(HOUR)
@pytest.mark.parametrize("work", ["boot", "restore", "save"])
def test_a_failed_system_call_is_reported_and_leaves_nothing_behind(base, work):
    inject(base, work, 1)
    base.output("snapshot", "verify", "base")


@pytest.mark.long
@pytest.mark.time_limit(HOUR)
def test_a_failed_start_with_a_network_and_a_volume_leaves_the_volume_whole(base, world, folder):
    (folder / "kept").write_text("kept\n")
    base.output("volume", "create", "work", folder, "--size=16M")
    try:
        inject(base, "equip", 1)
        assert base.run_output("cat /work/kept", "-v", "work:/work") == "kept\n"
        subprocess.check_call(["/sbin/e2fsck", "-fn", base.home / "volumes/work/disk"])
    finally:
        base.output("volume", "rm", "work")
