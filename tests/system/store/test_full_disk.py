"""The host's disk fills up under running sandboxes."""

import os
import subprocess

import pytest
from cramped import fill, home_on
from harness import MIB, assert_refused, wait_until
from kept import Box

FULL = "the host's disk is full"


@pytest.fixture(params=["tmpfs", "ext4"])
def cramped(request, base, folder):
    arguments = ["-t", "tmpfs", "-o", "size=96M", "small"]
    if request.param == "ext4":
        subprocess.check_call(["/sbin/mke2fs", "-qt", "ext4", "-b4096", folder / "disk", "96M"])
        arguments = ["-t", "ext4", "-o", "loop", folder / "disk"]
    with home_on(base, folder / "home", *arguments) as clones:
        yield clones


def test_a_write_that_finds_no_room_is_never_taken_for_done(cramped, folder):
    (folder / "data").write_bytes(os.urandom(MIB))
    box = Box.start(cramped)
    fill(cramped)
    cramped.output("cp", folder / "data", f"{box.name}:/data")
    assert_refused(box.call("sync"), FULL)
    wait_until(lambda: box.entry["state"] == "ended")
    assert FULL in box.entry["error"]["message"]
    (cramped.home / "ballast").unlink()
    assert_refused(cramped.call("fork", box.name), FULL)


def test_a_volume_that_finds_no_room_is_named(base, folder):
    with home_on(base, folder / "home", "-t", "tmpfs", "-o", "size=32M", "small") as cramped:
        cramped.output("volume", "create", "work", "--size=64M")
        box = Box.start(cramped, "-v", "work:/work")
        box.output("probe fill /work/data 1")
        fill(cramped)
        assert_refused(cramped.call("stop", box.name), FULL, "volume 'work' may be lost")


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "mmap"])
def test_a_full_tmpfs_spares_a_guest_that_only_uses_its_memory(base, folder, mode):
    with home_on(base, folder / "home", "-t", "tmpfs", "-o", "size=400M", "small") as cramped:
        (cramped.home / "snapshots").unlink()
        box = Box.start(cramped.create("own", "--memory=192M"), f"--restore={mode}")
        fill(cramped)
        assert box.output("dd if=/dev/zero bs=100M count=1 | wc -c") == f"{100 * MIB}\n"
