"""No two clones draw the same random bits, and nothing runs in a clone before that is so."""

import pytest
from harness import PROGRAMS, assert_refused

# A clone gives two lines of these: from a process that is older than the snapshot, and a new one.
SOURCES = ("getrandom", "/dev/urandom", "boot_id")


def draw(clones, count):
    """For each source, what the old process drew in each clone, and what the new one did."""
    rows = [clones.run_output(["probe", "report"]).split() for _ in range(count)]
    assert {len(row) for row in rows} == {2 * len(SOURCES)}
    names = [(age, source) for age in ("old", "new") for source in SOURCES]
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def assert_all_differ(clones, count):
    drawn = draw(clones, count)
    assert {name: len(set(values)) for name, values in drawn.items()} == dict.fromkeys(drawn, count)
    assert drawn["old", "boot_id"] == drawn["new", "boot_id"]


def with_test_agent(jiffy, name):
    """Clones whose agent reseeds as ever, except under the monitor "no-reseed"."""
    helpers = jiffy.with_helpers("test-agent", {"initrd": PROGRAMS / "initrd-optional-reseed"})
    return helpers.create(name, "--image=probe", "--memory=128M", "--setup=probe watch")


@pytest.fixture(scope="module")
def repeating(jiffy):
    """Clones that are seen to repeat each other when they get neither a seed nor VMGenID.

    The kernel also reseeds on a timer. If that is due just after the snapshot, clones differ by
    luck and prove nothing, so another snapshot is made.
    """
    for attempt in range(3):
        clones = with_test_agent(jiffy, f"entropy-{attempt}")
        drawn = draw(clones.with_monitor("no-reseed"), 4)
        if all(len(set(drawn["old", source])) < 4 for source in SOURCES):
            return clones
    pytest.fail(f"clones differ even without a reseed: {drawn}")


@pytest.mark.second_lane
@pytest.mark.time_limit(600)
@pytest.mark.parametrize("count", [30, pytest.param(100, marks=pytest.mark.long)])
def test_clones_differ_without_vmgenid_where_a_control_repeats(repeating, count):
    assert_all_differ(repeating.with_monitor("no-vmgenid"), count)


@pytest.mark.parametrize("count", [4, pytest.param(100, marks=pytest.mark.long)])
def test_clones_differ(base, count):
    assert_all_differ(base, count)


def test_no_command_runs_without_the_acknowledgement(base):
    result = base.with_monitor("no-acknowledgement").run(["echo", "ran"], "--start-timeout=3s")
    assert_refused(result, "did not acknowledge its reseed", "--start-timeout")
