"""Forks and checkpoints of a running sandbox, and snapshots that move between hosts."""

import shutil

import pytest
from harness import MIB, PROGRAMS, assert_refused
from kept import Box, stop_all

REPORT = ": >/stop; until [ -s /report ]; do sleep 0.1; done; cat /report"


@pytest.fixture(autouse=True)
def stop_sandboxes(jiffy):
    yield
    stop_all(jiffy)


@pytest.mark.time_limit(600)
@pytest.mark.parametrize("ways", [2, pytest.param(10, marks=pytest.mark.long)])
def test_each_fork_goes_on_counting_with_its_own_randomness_and_disk(base, ways):
    parent = Box.start(base, "--copy", f"{PROGRAMS / 'counter'}:/bin")
    parent.output("counter", "-d")
    family, reports = [], []
    for index in range(ways + 1):
        family.append(parent.fork() if index < ways else parent)
        script = f"echo {index} >>/whose; sync; {REPORT}"
        reports.append(family[-1].output(script, "--timeout=60s").split())

    counts, wrong, drawn = zip(*reports, strict=True)
    assert set(wrong) == {"0"}
    assert len(set(drawn)) == ways + 1
    assert int(counts[-1]) > 8
    from_disk = "echo 3 >/proc/sys/vm/drop_caches; cat /whose"
    assert [box.output(from_disk) for box in family] == [f"{i}\n" for i in range(ways + 1)]


def test_long_chains_are_flattened_and_no_removal_breaks_what_is_built_on_it(base):
    """Each step adds a line in memory and one on the disk, and every third goes on in a fork."""
    box, layers = Box.start(base), []
    for step in range(6):
        box.output(f"echo {step} | tee -a /dev/shm/steps >>/steps; sync")
        if step % 3 == 2:
            box, parent = box.fork(), box
            parent.stop()
        else:
            layers.append(base.json("snapshot", "create", "link", "--from", box.name)["layers"])
            base.output("snapshot", "rm", "link")
    last = box.checkpoint("last")
    box.stop()
    assert layers == [3, 4, 6, 7]
    assert base.json("snapshot", "inspect", "last")["layers"] == 4

    base.output("snapshot", "verify", "last")
    script = "echo 3 >/proc/sys/vm/drop_caches; cat /dev/shm/steps /steps"
    for mode in ("auto", "mmap"):
        assert last.run_output(script, f"--restore={mode}").split() == list("012345") * 2
    base.output("snapshot", "rm", "last")


def added_size(jiffy, newer, older):
    sizes = [jiffy.json("snapshot", "inspect", name)["stored_size"] for name in (newer, older)]
    return sizes[0] - sizes[1]


def check_that_only_changes_are_stored(clones):
    box = Box.start(clones)
    box.output("probe fill /dev/shm/changes 10")
    box.checkpoint("first")
    box.checkpoint("second")
    assert 10 * MIB < added_size(clones, "first", clones.source[1]) < 30 * MIB
    assert added_size(clones, "second", "first") < 5 * MIB
    clones.output("snapshot", "rm", "first", "second")


def test_a_checkpoint_stores_only_what_changed_since_the_last(base):
    check_that_only_changes_are_stored(base)


@pytest.mark.long
def test_a_larger_guest_stores_no_more(jiffy):
    check_that_only_changes_are_stored(jiffy.create("two-gib", "--image=probe", "--memory=2G"))


@pytest.mark.long
def test_a_checkpoint_that_meets_a_full_disk_loses_nothing(base, small_disk):
    cramped = base.but(home=small_disk)
    (cramped.home / "snapshots").symlink_to(base.home / "snapshots")
    box = Box.start(cramped)
    try:
        box.output("probe fill /dev/shm/early 4")
        with pytest.raises(OSError, match="No space"):
            (cramped.home / "ballast").write_bytes(bytes(17 * MIB))
        assert_refused(cramped.call("fork", box.name), "No space")
        (cramped.home / "ballast").unlink()
        assert box.fork().call("probe check /dev/shm/early 4").returncode == 0
    finally:
        stop_all(cramped)


@pytest.mark.long
def test_an_export_runs_on_another_host_and_a_damaged_one_is_refused(base, fresh, folder):
    box = Box.start(base)
    box.output("rm /dev/shm/data; echo disk >/file; sync; echo memory >/dev/shm/file")
    box.checkpoint("moving")
    file = folder / "moving.zst"
    base.output("snapshot", "export", "moving", file)
    base.output("snapshot", "rm", "moving")
    assert file.read_bytes()[:4] == b"\x28\xb5\x2f\xfd"

    cut = shutil.copy(file, folder / "cut.zst")
    with open(cut, "r+b") as opened:
        opened.truncate(MIB)
    assert_refused(fresh.call("snapshot", "import", "moved", cut), "truncated", "export it")
    assert fresh.json("snapshot", "ls") == []

    assert fresh.json("snapshot", "import", "moved", file)["layers"] == 1
    script = "echo 3 >/proc/sys/vm/drop_caches; cat /file /dev/shm/file"
    assert fresh.run_output(script, "--snapshot=moved") == "disk\nmemory\n"
