"""An image's cached snapshot is made again when it must be, and only then."""

import os
import shutil

import pytest
from harness import succeeded

pytestmark = pytest.mark.second_lane

NAME = "default@1x128M"
FORMAT_VERSION_OFFSET = 8


def run_quietly(jiffy):
    result = jiffy.run(["echo", "ran"], "--memory=128M")
    assert (succeeded(result), result.stderr) == ("ran\n", b"")


def manifest_of(jiffy):
    return jiffy.home / "snapshots" / NAME / "manifest"


@pytest.fixture(scope="module")
def first_home(jiffy, workspace):
    first = jiffy.but(home=workspace / "cached-home")
    assert b"booting" in first.run(["true"], "--memory=128M").stderr
    return first.home


@pytest.fixture
def cached(fresh, first_home):
    """Root's Jiffy, in a state folder that has the default image's snapshot."""
    shutil.copytree(first_home, fresh.home, copy_function=os.link)
    return fresh


def test_a_second_installation_of_the_same_files_keeps_it(cached, folder):
    before = manifest_of(cached).read_bytes()
    second = shutil.copytree(cached.helpers, folder / "second", copy_function=shutil.copy)
    for installation in (cached.but(helpers=second), cached):
        run_quietly(installation)
    assert manifest_of(cached).read_bytes() == before


def test_other_contents_outdate_it_even_with_the_same_size_and_time(cached, folder):
    initrd = shutil.copy2(cached.helpers / "initrd", folder)
    changing = cached.with_helpers("changing", {"initrd": initrd})
    assert changing.json("prune")["removed"] == []
    with open(initrd, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"x")
    shutil.copystat(cached.helpers / "initrd", initrd)
    assert [entry["name"] for entry in changing.json("prune")["removed"]] == [NAME]


def test_one_that_the_host_no_longer_takes_is_remade_without_a_word(cached):
    before = manifest_of(cached).read_bytes()
    upgraded = cached.with_monitor("fewer-features")
    run_quietly(upgraded)
    remade = manifest_of(cached).read_bytes()
    run_quietly(upgraded)
    assert before != remade == manifest_of(cached).read_bytes()


@pytest.mark.long
def test_one_in_a_later_releases_format_is_remade(cached):
    manifest = bytearray(manifest_of(cached).read_bytes())
    manifest[FORMAT_VERSION_OFFSET] += 1
    manifest_of(cached).unlink()
    manifest_of(cached).write_bytes(manifest)
    assert cached.run_output(["echo", "ran"], "--memory=128M") == "ran\n"
