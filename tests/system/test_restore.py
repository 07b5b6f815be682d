"""A clone's memory and disk, in each way that they can be restored."""

import re
from subprocess import PIPE

import pytest
from harness import MIB, assert_refused, finish, monitor_of, succeeded

CHECK = ["probe", "check", "/dev/shm/data", "64"]
DATA_PAGES = 64 * MIB // 4096
GAP_END = 4 << 30

# Direct reads come from the disk: first from the image, then from the overlay.
COPY_ON_DISK = """
dd if=/bin/probe of=/copy bs=64k iflag=direct conv=fsync && sum=$(md5sum </bin/probe) &&
[ "$(dd if=/copy bs=64k iflag=direct | md5sum)" = "$sum" ] && echo ready && cat
"""


def verify_data(clones, *options):
    result = clones.run_json(CHECK, *options)
    assert (result.get("exit_code"), result.get("stderr")) == (0, ""), result
    return result["memory"]


def assert_mapped_and_served(memory):
    assert memory["restore_mode"] == "auto"
    assert memory["pages_mapped"] > 0
    assert memory["pages_served"] > 0
    assert memory["pages_mapped"] + memory["pages_served"] > DATA_PAGES


def assert_only_mapped(memory):
    assert (memory["restore_mode"], memory["pages_served"]) == ("mmap", 0)
    assert memory["pages_mapped"] > DATA_PAGES


def test_the_data_is_outside_the_working_set(base):
    assert 0 < base.json("snapshot", "inspect", "base")["working_set_pages"] < DATA_PAGES / 4


@pytest.mark.long
def test_the_default_mode_both_maps_and_serves(base):
    assert_mapped_and_served(verify_data(base))


def test_uffd_serves_every_page(base):
    memory = verify_data(base, "--restore=uffd")
    assert (memory["restore_mode"], memory["pages_mapped"]) == ("uffd", 0)
    assert memory["pages_served"] > DATA_PAGES


def test_mmap_serves_no_page(base):
    assert_only_mapped(verify_data(base, "--restore=mmap"))


def test_an_ordinary_user_with_userfaultfd_gets_pages_mapped_and_served(base, folder):
    user = base.sharing_snapshot(folder).as_ordinary_user(userfaultfd=True)
    assert_mapped_and_served(verify_data(user))


def test_uffd_never_falls_back(base, folder):
    user = base.sharing_snapshot(folder).as_ordinary_user(userfaultfd=False)
    assert_refused(user.run(["true"], "--restore=uffd"), "cannot open /dev/userfaultfd", "udev")


def test_an_ordinary_user_without_userfaultfd_gets_pages_mapped(base, folder):
    user = base.sharing_snapshot(folder).as_ordinary_user(userfaultfd=False)
    assert_only_mapped(verify_data(user))


@pytest.mark.second_lane
@pytest.mark.parametrize("mode", ["mmap", "uffd"])
def test_memory_above_the_gap_is_restored(large, mode):
    clones = large.as_ordinary_user(userfaultfd=mode == "uffd")
    highest = clones.run_output(["probe", "check", "/dev/shm/data", "4"], f"--restore={mode}")
    assert int(highest) >= GAP_END


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "uffd", "mmap"])
def test_an_ordinary_user_with_userfaultfd_makes_and_restores_a_snapshot(recorded, mode):
    assert verify_data(recorded, f"--restore={mode}")["restore_mode"] == mode


@pytest.fixture(scope="module")
def recorded(ordinary):
    user = ordinary.as_ordinary_user(userfaultfd=True)
    return user.create("recorded", "--image=probe", "--setup=probe fill /dev/shm/data 64")


def own_memory(monitor):
    """Bytes that no other process could share. Guest memory is what core dumps leave out."""
    pattern = r"^Anonymous: +(\d+) kB$.*?^VmFlags:(.*?)$"
    mappings = re.findall(pattern, (monitor / "smaps").read_text(), re.MULTILINE | re.DOTALL)
    return sum(int(size) << 10 for size, flags in mappings if "dd" not in flags.split())


@pytest.mark.parametrize("has_ring", [True, False], ids=["io_uring", "plain calls"])
def test_the_disk_works_and_the_monitor_needs_under_1_mib(base, has_ring, record_property):
    clones = base if has_ring else base.with_monitor("no-io-uring")
    process = clones.run_until_ready(COPY_ON_DISK, "-i", stdin=PIPE)
    monitor = monitor_of(process)
    assert any("io_uring" in str(fd.readlink()) for fd in (monitor / "fd").iterdir()) == has_ring
    size = own_memory(monitor)
    record_property("own_memory", size)
    assert 0 < size < MIB
    succeeded(finish(process))
