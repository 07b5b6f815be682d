"""Writes an initial RAM disk that holds a program as /init and the modules for it to load.

The format is "newc" cpio: Documentation/driver-api/early-userspace/buffer-format.rst in Linux.
"""

import argparse
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tools import run_main

CONSOLE_DEVICE = (5, 1)


class Entry(NamedTuple):
    name: str
    mode: int
    data: bytes = b""
    device: tuple[int, int] = (0, 0)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def encode(inode: int, entry: Entry) -> bytes:
    name = entry.name.encode() + b"\0"
    owner, links, time, file_system, checksum = (0, 0), 1, 0, (0, 0), 0
    fields = (inode, entry.mode, *owner, links, time, len(entry.data))
    more_fields = (*file_system, *entry.device, len(name), checksum)
    header = b"070701" + b"".join(b"%08x" % field for field in fields + more_fields)
    return padded(header + name) + padded(entry.data)


def entries(init: Path, modules: Path) -> Iterator[Entry]:
    yield Entry("init", stat.S_IFREG | 0o755, init.read_bytes())
    yield Entry("dev", stat.S_IFDIR | 0o755)
    yield Entry("dev/console", stat.S_IFCHR | 0o600, device=CONSOLE_DEVICE)
    yield Entry("modules", stat.S_IFDIR | 0o755)
    yield Entry("on-demand", stat.S_IFDIR | 0o755)
    with tarfile.open(modules) as archive:
        for member in archive:
            if module := archive.extractfile(member):
                yield Entry(member.name, stat.S_IFREG | 0o644, module.read())
    yield Entry("TRAILER!!!", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("init", type=Path, help="a static program")
    parser.add_argument("modules", type=Path, help="the tar file from unpack_kernel.py")
    options = parser.parse_args()
    numbered = enumerate(entries(options.init, options.modules), start=1)
    options.output.write_bytes(b"".join(encode(inode, entry) for inode, entry in numbered))


if __name__ == "__main__":
    run_main(main)
