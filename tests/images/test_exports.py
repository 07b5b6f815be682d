"""Exports that claim more than they may. tests/standin has whole and damaged ones."""

import ctypes
import struct
import subprocess

import pytest
from layouts import PACKERS

PAGE = 4096


def checksum(data):
    """By the library that tests/unit holds snapshot/checksum.c to."""
    library = ctypes.CDLL("libxxhash.so.0")
    library.XXH64.restype = ctypes.c_uint64
    return library.XXH64(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(0))


def export(memory_pages, disk_pages, pages_sent=0, notes=b""):
    """Each space is one extent. docs/formats.md has the layout."""
    counts = struct.pack("<10I", memory_pages, disk_pages, 1, 1, 0, 8, len(notes), 1, 2, 1)
    layers = struct.pack("<2Q", 7, memory_pages + disk_pages).ljust(256, b"\0")
    extents = struct.pack("<3I4x3I4x", 0, memory_pages, 0, 0, disk_pages, memory_pages)
    body = bytes(16) + counts + layers + extents + b"machine\0" + notes
    body += bytes(-len(body) % 32)
    manifest = b"JIFFYMAN" + struct.pack("<3Q", 1, 32 + len(body), checksum(body)) + body
    return pack(len(manifest), manifest + bytes(pages_sent * PAGE))


def pack(manifest_size, rest):
    return PACKERS["zstd"](b"JIFFYEXP" + struct.pack("<2I", 1, manifest_size) + rest)


def load(store, contents, *options):
    command = store.command("snapshot", "import", "new", store.place(contents), *options)
    limited = ["prlimit", f"--as={256 << 20}", "--cpu=1", *command]
    return subprocess.run(limited, env=store.environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: export(1 << 27, 1 << 28, 16384), id="pages"),
        pytest.param(lambda: pack(256 << 20, bytes(64 << 20)), id="manifest"),
    ],
)
def test_a_few_kib_that_claim_terabytes_are_refused_in_a_second_and_256_mib(store, make):
    contents = make()
    assert len(contents) < 8192
    result = load(store, contents)
    assert result.returncode == 125
    assert "more than the limit of 32768 MiB; raise --limit-size" in result.stderr
    assert not [*store.home.glob("tmp/*"), *store.home.glob("snapshots/*")]


def test_the_limit_counts_memory_and_disk_together(store):
    contents = export(256, 257, 513)
    assert "limit of 2 MiB" in load(store, contents, "--limit-size=2M").stderr
    assert load(store, contents, "--limit-size=2052K").returncode == 0


def test_no_note_about_a_host_comes_along(store):
    notes = b"image=a\0volume=1:work:/work:ro\0kernel=/etc/shadow\0processor=1\0env=A=b\0"
    assert load(store, export(1, 1, 2, notes)).returncode == 0
    kept = (store.home / "snapshots/new/manifest").read_bytes().partition(b"machine\0")[2]
    assert kept.rstrip(b"\0").split(b"\0") == [
        b"image=a",
        b"wanted_volume=1:work:/work:ro",
        b"env=A=b",
    ]
