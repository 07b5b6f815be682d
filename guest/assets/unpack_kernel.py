"""Takes a kernel, and the modules named with all that they need, out of a Debian package."""

import argparse
import contextlib
import fcntl
import gzip
import io
import lzma
import os
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools import BuildError, cache_folder, run, run_main

# The setup header of a bzImage: Documentation/arch/x86/boot.rst in Linux.
SETUP_SECTORS = 0x1F1
PAYLOAD_OFFSET_AND_LENGTH = 0x248
SECTOR_SIZE = 512
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
XZ_MAGIC = b"\xfd7zXZ"


def resolve(meta_package: str) -> str | None:
    """The package that holds the files today, if apt knows one."""
    if not shutil.which("apt-cache"):
        return None
    listing = subprocess.run(
        ["apt-cache", "depends", meta_package],
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
    )
    match = re.search(r"Depends: (linux-image-\S+)", listing.stdout)
    return match[1] if match else None


def download(package: str, tree: Path, cure: str) -> None:
    """Leaves `tree` whole or absent, wherever it is interrupted."""
    print(f"Downloading {package}", file=sys.stderr, flush=True)
    partial = tree.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        run(["apt-get", "-o", "Acquire::Retries=3", "download", package], folder=partial)
    except BuildError as error:
        raise BuildError(f"{error}; {cure}") from None
    run(["dpkg-deb", "--extract", next(partial.glob("*.deb")), partial / "tree"])
    run(["sync", "--file-system", partial])
    for older in list(tree.parent.glob("linux-image-*")):
        older.rename(partial / older.name)
    (partial / "tree").rename(tree)
    shutil.rmtree(partial)


@contextlib.contextmanager
def cached_tree(meta_package: str, option: str) -> Iterator[Path]:
    """The package's files. The lock keeps another build from replacing them while they are used."""
    cure = f"run apt-get update on Debian 12, or configure with -D{option}=FILE.deb"
    folder = cache_folder() / meta_package
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tree = next(folder.glob("linux-image-*"), None)
        if package := resolve(meta_package):
            tree = folder / package
        if not tree:
            raise BuildError(f"apt does not know the package {meta_package}; {cure}")
        if not tree.exists():
            download(tree.name, tree, cure)
        yield tree


@contextlib.contextmanager
def given_tree(package: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        run(["dpkg-deb", "--extract", package, folder])
        yield Path(folder)


def extract_elf(image: bytes) -> bytes:
    offset, length = struct.unpack_from("<II", image, PAYLOAD_OFFSET_AND_LENGTH)
    start = (image[SETUP_SECTORS] + 1) * SECTOR_SIZE + offset
    payload = image[start : start + length - 4]  # the last four bytes are the unpacked size
    if payload.startswith(ZSTD_MAGIC):
        return run(["zstd", "--decompress", "--stdout"], given=payload)
    if payload.startswith(XZ_MAGIC):
        return lzma.decompress(payload)
    raise BuildError("the kernel is packed with neither zstd nor xz; use one of Debian's")


def read_notice(tree: Path) -> str:
    """A line with the source package and its version, and then its copyright file."""
    folder = next(tree.glob("usr/share/doc/linux-image-*"), tree)
    changelog = next(folder.glob("changelog*.gz"), None)
    changes = gzip.decompress(changelog.read_bytes()).decode(errors="replace") if changelog else ""
    # The source of a signed kernel's package holds only signatures, and names the real one.
    signed = re.search(r"Sign kernel from (\S+) (\S+)", changes)
    source = signed or re.match(r"(\S+) \((\S+)\)", changes)
    if not source:
        raise BuildError("the kernel's package does not name its source; use one of Debian's")
    return f"{source[1]} {source[2]}\n" + (folder / "copyright").read_text(encoding="utf-8")


def module_name(path: str) -> str:
    return Path(path).name.partition(".")[0].replace("-", "_")


class Modules:
    """Those of one package. Any that is built in counts as having no file."""

    def __init__(self, tree: Path) -> None:
        self.files = {module_name(path.name): path for path in tree.rglob("*.ko*")}
        self.built_in = {
            module_name(line)
            for listing in tree.rglob("modules.builtin")
            for line in listing.read_text().split()
        }
        self.unpacked: dict[str, bytes] = {}

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise BuildError(f"the kernel has no module {name}; use another of Debian's flavours")
        if name not in self.unpacked:
            module = self.files[name].read_bytes()
            self.unpacked[name] = lzma.decompress(module) if module.startswith(XZ_MAGIC) else module
        return self.unpacked[name]

    def facts(self, name: str, field: bytes) -> list[str]:
        return [text.decode() for text in re.findall(rb"\0%b=([^\0]+)" % field, self.read(name))]

    def closure(self, names: list[str]) -> list[str]:
        """Each module comes after those that it depends on."""
        ordered: list[str] = []
        for name in map(module_name, names):
            if name not in self.built_in:
                needs = [need for text in self.facts(name, b"depends") for need in text.split(",")]
                ordered += [*self.closure(needs), name]
        return list(dict.fromkeys(ordered))


def collect_files(modules: Modules, at_boot: list[str], on_demand: list[str]) -> dict[str, bytes]:
    """By their paths in the initial RAM disk. guest/agent/modprobe.c reads the index."""
    loaded = modules.closure(at_boot)
    files = {f"modules/{at:02}-{name}.ko": modules.read(name) for at, name in enumerate(loaded)}
    index = ""
    for name in modules.closure(on_demand):
        if name not in loaded:
            needed = " ".join(need for need in modules.closure([name]) if need not in loaded)
            aliases = [name, *modules.facts(name, b"alias")]
            index += "".join(f"{alias} {needed}\n" for alias in aliases)
            files[f"on-demand/{name}"] = modules.files[name].read_bytes()
    return files | {"on-demand/index": index.encode()}


def write_tar(path: Path, files: dict[str, bytes]) -> None:
    with tarfile.open(path, "w") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", required=True, help="the meta package to download")
    parser.add_argument("--deb", default="", help="a package file to use instead")
    parser.add_argument("--option", required=True, help="the build option that sets --deb")
    parser.add_argument("--elf", type=Path, required=True)
    parser.add_argument("--bzimage", type=Path)
    parser.add_argument("--notice", type=Path, help="its source and its copyright")
    parser.add_argument("--modules", type=Path, required=True, help="a tar file")
    parser.add_argument("--on-demand", default="", metavar="MODULE,...")
    parser.add_argument("names", nargs="*", metavar="MODULE", help="to load at boot")
    options = parser.parse_args()

    with (
        given_tree(Path(options.deb))
        if options.deb
        else cached_tree(options.package, options.option)
    ) as tree:
        image = next(tree.glob("boot/vmlinuz-*"), None)
        if not image:
            raise BuildError(
                f"{options.deb or tree} holds no kernel; "
                f"use the package that {options.package} depends on"
            )
        options.elf.write_bytes(extract_elf(image.read_bytes()))
        if options.bzimage:
            shutil.copyfile(image, options.bzimage)
        if options.notice:
            options.notice.write_text(read_notice(tree), encoding="utf-8")
        on_demand = [name for name in options.on_demand.split(",") if name]
        write_tar(options.modules, collect_files(Modules(tree), options.names, on_demand))


if __name__ == "__main__":
    run_main(main)
