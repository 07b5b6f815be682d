"""Volumes in the store, and the options that name them. tests/system mounts them."""

import fcntl

import pytest
from layouts import entry, tar


def refusal(store, *arguments):
    result = store.call(*arguments)
    assert (result.returncode, result.stdout) == (125, b"")
    return result.stderr.decode()


def test_a_volume_is_an_empty_sparse_disk_with_a_journal(store):
    store.output("volume", "create", "cache")
    (listed,) = store.json("volume", "ls")
    assert (listed["name"], listed["size"], listed["users"]) == ("cache", 16 << 30, "none")
    assert listed["stored_size"] < 1 << 20
    assert store.volume("cache").entries() == {}
    assert b"has_journal" in store.volume("cache").ask("features")


def test_a_volume_can_be_filled_as_it_is_made(store):
    source = store.place(tar([entry("d/a", b"data")]))
    store.output("volume", "create", "data", source, "--size=16M")
    assert store.volume("data").files() == {"d/a": b"data"}

    large = store.place(tar([entry("a", bytes(12 << 20))]))
    assert "raise --size" in refusal(store, "volume", "create", "full", large, "--size=16M")
    assert "exists" in refusal(store, "volume", "create", "data")
    assert "from 16M to 1024G" in refusal(store, "volume", "create", "tiny", "--size=1M")
    assert store.output("volume", "ls").count("\n") == 2


def test_a_volume_in_use_is_not_removed(store):
    store.output("volume", "create", "cache")
    with (store.home / "volumes/cache/disk").open("rb") as disk:
        fcntl.flock(disk, fcntl.LOCK_SH)
        assert store.json("volume", "ls")[0]["users"] == "readers"
        assert "in use" in refusal(store, "volume", "rm", "cache")
    store.output("prune", "--all")
    store.output("volume", "rm", "cache")
    assert "jiffy volume create cache" in refusal(store, "volume", "rm", "cache")


@pytest.mark.parametrize(("offset", "code"), [(0, "damaged"), (8, "incompatible"), (23, "damaged")])
def test_a_volume_that_cannot_be_used_is_listed_and_can_be_removed(store, offset, code):
    store.output("volume", "create", "cache")
    with (store.home / "volumes/cache/manifest").open("r+b") as manifest:
        manifest.seek(offset)
        manifest.write(b"\x7f")
    assert store.json("volume", "ls")[0]["error"]["code"] == code
    store.output("volume", "rm", "cache")


@pytest.mark.parametrize(
    ("volumes", "reason"),
    [
        (["/no/such/folder:/work"], "cannot share"),
        (["cache"], "write NAME:/FOLDER"),
        (["cache:work"], "write NAME:/FOLDER"),
        (["cache:/"], "write NAME:/FOLDER"),
        (["cache:/work:z"], "write NAME:/FOLDER"),
        (["a b:/work"], "not a valid volume name"),
        (["a:/work", "b:/work/"], "one folder of its own"),
        (["a:/one", "a:/two"], "one folder of its own"),
        ([f"{name}:/{name}" for name in "abcde"], "4 volumes at most"),
    ],
)
def test_a_malformed_option_is_refused_before_any_boot(store, volumes, reason):
    assert reason in refusal(store, "run", *(f"--volume={text}" for text in volumes), "true")
