"""A snapshot that is damaged, foreign or from another CPU is refused in one line."""

import contextlib
import os
import shutil
import struct

import pytest
from harness import assert_refused

PAGE = 4096
TRAILER = struct.Struct("<8sQQ")  # magic, id and page count
CURE = "jiffy snapshot rm base"


@pytest.fixture
def victim(base, folder):
    """Its files are links to those of `base`, so replace them, or undo what is done to them."""
    return base.sharing_snapshot(folder)


def replace(path, contents):
    path.unlink()
    path.write_bytes(contents)


@contextlib.contextmanager
def flipped(path, offset):
    def flip():
        with path.open("r+b", buffering=0) as file:
            (byte,) = os.pread(file.fileno(), 1, offset)
            os.pwrite(file.fileno(), bytes([byte ^ 1 << offset % 8]), offset)

    flip()
    try:
        yield
    finally:
        flip()


def count_pages(layer):
    with layer.open("rb") as file:
        file.seek(-TRAILER.size, os.SEEK_END)
        return TRAILER.unpack(file.read())[2]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("manifest", lambda old: b"", "manifest is truncated"),
        ("manifest", lambda old: old[:-32], "manifest is truncated"),
        ("manifest", lambda old: b"\x7fELF" + bytes(len(old)), "not one of Jiffy's"),
        ("manifest", lambda old: old[:-1] + b"\x01", "manifest fails its checksum"),
        ("layer-0", lambda old: old[:-PAGE], "layers is truncated"),
        ("layer-0", lambda old: bytes(len(old)), "not the one that its manifest names"),
    ],
    ids=["empty", "truncated", "foreign", "metadata", "truncated layer", "foreign layer"],
)
def test_a_bad_file_is_refused(victim, name, change, cause):
    file = victim.snapshot_folder / name
    replace(file, change(file.read_bytes()))
    assert_refused(victim.run(["true"]), "'base' is damaged", cause, CURE)


def test_a_missing_layer_is_refused_and_the_snapshot_can_still_be_listed_and_removed(victim):
    (victim.snapshot_folder / "layer-1").unlink()
    assert_refused(victim.run(["true"]), "'layer-1' is missing", CURE)
    assert [entry["error"]["code"] for entry in victim.json("snapshot", "ls")] == ["damaged"]
    victim.output("snapshot", "rm", "base")
    assert victim.json("snapshot", "ls") == []


def test_an_image_is_not_taken_for_a_snapshot(base, fresh):
    shutil.copytree(base.home / "images/probe", fresh.home / "snapshots/base")
    assert_refused(fresh.run(["true"], "--snapshot=base"), "wrong kind", CURE)


def test_a_snapshot_from_a_cpu_with_more_features_is_refused(base):
    result = base.with_monitor("fewer-features").run(["true"])
    assert_refused(result, "CPU with features that this one lacks", CURE)


def test_a_damaged_page_ends_the_clone_that_it_is_served_to(base):
    layer = base.snapshot_folder / "layer-1"
    with layer.open("rb") as file:
        offsets = range(0, count_pages(layer) * PAGE, 64 * PAGE)
        data = [offset for offset in offsets if os.pread(file.fileno(), 8, offset) == b"testpage"]
    with flipped(layer, data[len(data) // 2] + 100):
        result = base.run(["probe", "check", "/dev/shm/data", "64"], "--restore=uffd")
    assert_refused(result, "pages fails its checksum", CURE)


def regions(path):
    """An offset in each part of a file."""
    size = path.stat().st_size
    if path.name == "manifest":
        return [0, 9, 18, 27, 36, 400, size // 2, size - 1]
    pages = count_pages(path)
    return [1, pages * PAGE - 1, pages * PAGE + 2, size - 21, size - 12, size - 3]


@pytest.mark.parametrize("name", ["manifest", "layer-0", "layer-1"])
def test_verify_finds_a_flipped_bit_in_each_region(base, name):
    file = base.snapshot_folder / name
    for offset in regions(file):
        with flipped(file, offset):
            assert_refused(base.call("snapshot", "verify", "base"), "'base' is damaged")


def test_verify_passes_a_snapshot_that_is_intact(base):
    files = sorted(file.name for file in base.snapshot_folder.iterdir())
    assert files == ["layer-0", "layer-1", "manifest"]
    assert base.output("snapshot", "verify", "base") == "base is intact\n"
