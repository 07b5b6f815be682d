"""Images and snapshots are listed and removed, and are never seen half made."""

import time
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import MIB, PROGRAMS, assert_refused, finish, succeeded, wait_until


def leftovers(jiffy):
    return list((jiffy.home / "tmp").iterdir())


def size_of_unnamed_files(process):
    try:
        files = [path.stat() for path in Path(f"/proc/{process.pid}/fd").iterdir()]
    except FileNotFoundError:  # one was closed meanwhile
        return 0
    return sum(file.st_size for file in files if file.st_nlink == 0)


def test_images_are_listed_and_removed(fresh):
    for name in ("second", "first"):
        fresh.output("image", "import", name, PROGRAMS / "probe.ext4")
    assert {"first", "second"} <= set(fresh.output("image", "ls").split())
    assert fresh.json("image", "rm", "first") == {"removed": ["first"]}
    assert {"first", "second"} & {entry["name"] for entry in fresh.json("image", "ls")} == {
        "second"
    }
    assert_refused(fresh.call("image", "rm", "first"), "no image 'first'")
    assert leftovers(fresh) == []


def test_a_snapshot_is_listed_and_described(base, folder):
    jiffy = base.sharing_snapshot(folder)
    info = jiffy.json("snapshot", "inspect", "base")
    expected = {"image": "probe", "cpus": 1, "memory_size": 192 * MIB, "disk_size": 8192 * MIB}
    assert expected.items() <= info.items()
    assert 64 * MIB < info["stored_size"] < 192 * MIB
    assert 0 < info["mapped_extents"] < info["memory_extents"]
    assert info["created"] <= time.time()
    assert jiffy.json("snapshot", "ls") == [info]
    assert jiffy.output("snapshot", "ls").splitlines()[1].split()[:3] == ["base", "probe", "1"]
    assert "1 vCPU, 192 MiB of memory" in jiffy.output("snapshot", "inspect", "base")


def test_a_clone_outlives_the_removal_of_its_snapshot(base, folder):
    jiffy = base.sharing_snapshot(folder)
    process = jiffy.run_until_ready("echo ready; cat /etc/hostname -", "-i", stdin=PIPE)
    jiffy.output("snapshot", "rm", "base")
    assert_refused(jiffy.run(["true"]), "no snapshot 'base'")
    assert succeeded(finish(process, b"alive")).endswith("alive")
    assert leftovers(jiffy) == []


@pytest.mark.second_lane
def test_a_kill_while_saving_leaves_nothing(fresh):
    never_done = "--warm=[ ! -e /warm ] || sleep 1000; touch /warm"  # on however fast a host
    process = fresh.start("snapshot", "create", "half", "--memory=128M", never_done)
    assert any(b"saving" in line for line in process.stderr)
    wait_until(lambda: size_of_unnamed_files(process) > 8 * MIB)
    process.kill()
    process.wait()

    assert fresh.json("snapshot", "ls") == []
    assert_refused(fresh.run(["true"], "--snapshot=half"), "no snapshot 'half'")
    assert leftovers(fresh) == []


def test_what_a_kill_while_publishing_leaves_is_swept(fresh):
    (fresh.home / "tmp/stage").mkdir(parents=True)
    (fresh.home / "tmp/stage/manifest").write_text("half")
    fresh.output("image", "import", "next", PROGRAMS / "probe.ext4")
    assert leftovers(fresh) == []


@pytest.mark.second_lane
def test_a_full_disk_while_saving_leaves_nothing(jiffy, small_disk):
    cramped = jiffy.but(home=small_disk)
    result = cramped.run(["echo", "ran"], "--memory=128M")
    assert b"saving" in result.stderr
    assert_refused(result, "No space left", "free some space", after_progress=True)
    assert cramped.json("snapshot", "ls") == []
    assert leftovers(cramped) == []


@pytest.mark.long
def test_a_failed_set_up_leaves_nothing(fresh):
    result = fresh.call("snapshot", "create", "bad", "--setup=echo why >&2; exit 3")
    assert b"\nwhy\n" in result.stderr
    assert_refused(result, "ended with status 3", after_progress=True)
    assert fresh.json("snapshot", "ls") == []
    assert leftovers(fresh) == []
