"""Writes the default root disk: BusyBox on a small ext4 that the agent grows at the first boot."""

import argparse
import os
import shutil
import tempfile
import uuid
from pathlib import Path

from tools import BuildError, run, run_main

MIB = 1 << 20
SPARE_SIZE = 4 * MIB  # the inode table, and room to write if the file system cannot grow

# Each block group that growth adds has as many inodes as the first. This is one for 16 KiB, as
# mke2fs would choose for a large disk.
INODES_PER_GROUP = 8192

# Named in full, so that the host's mke2fs.conf has no say. A clone's disk never outlives a crash,
# so it needs no journal. With checksums, growth can leave the new groups unwritten.
FEATURES = (
    "none,sparse_super,large_file,filetype,dir_index,ext_attr,extent,huge_file,flex_bg,"
    "metadata_csum,64bit,dir_nlink,extra_isize"
)

# Fixed, so that the same input gives the same bytes.
IDENTITY = uuid.uuid5(uuid.NAMESPACE_DNS, "jiffy")
TIME = 1_700_000_000

FOLDERS = {
    "bin": 0o755,
    "dev": 0o755,
    "etc/jiffy/on-clone.d": 0o755,
    "home": 0o755,
    "mnt": 0o755,
    "proc": 0o555,
    "root": 0o700,
    "run": 0o755,
    "sys": 0o555,
    "tmp": 0o1777,
    "usr/local/bin": 0o755,
    "var/log": 0o755,
    "var/tmp": 0o1777,
}

FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "etc/group": "root:x:0:\ntty:x:5:\nnobody:x:65534:\n",
    "etc/hostname": "jiffy\n",
    "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 jiffy\n::1 localhost\n",
}


def place(root: Path, name: str) -> Path:
    """Makes way for a file, which may replace one of BusyBox's links."""
    if ".." in Path(name).parts or not name.strip("/") or {'"', "\n"} & set(name):
        raise BuildError(f"{name!r} cannot be a file in the image; choose a plain path")
    path = root / name.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


def populate(root: Path, busybox: Path, extras: list[list[str]]) -> None:
    if b"INTERP" in run(["readelf", "--program-headers", busybox]):
        raise BuildError(f"{busybox} needs shared libraries; install busybox-static")
    for name, mode in FOLDERS.items():
        (root / name).mkdir(parents=True)
        (root / name).chmod(mode)
    for name, text in FILES.items():
        place(root, name).write_text(text)
    for name in run([busybox, "--list-full"]).decode().split():
        if "/" in name:  # not linuxrc
            place(root, name).symlink_to("/bin/busybox")
    for source, name in [[str(busybox), "bin/busybox"], *extras]:
        path = place(root, name)
        shutil.copyfile(source, path)
        path.chmod(0o755 if os.access(source, os.X_OK) else 0o644)


def write_image(root: Path, image: Path) -> None:
    paths = sorted(root.rglob("*"))
    size = sum(path.lstat().st_size for path in paths) + SPARE_SIZE
    with image.open("wb") as file:
        file.truncate(size + -size % MIB)
    os.environ["E2FSPROGS_FAKE_TIME"] = str(TIME)
    layout = ["-b", "4096", "-I", "256", "-N", str(INODES_PER_GROUP), "-m", "0", "-O", FEATURES]
    identity = ["-U", str(IDENTITY), "-E", f"hash_seed={IDENTITY},root_owner=0:0"]
    run(["mke2fs", "-q", "-t", "ext4", *layout, *identity, "-d", root, image])

    # mke2fs copied the builder's identity and the time of the build.
    fields = {"uid": "0", "gid": "0"} | {f"{kind}time": f"@{TIME}" for kind in "acm"}
    script = "".join(
        f'set_inode_field "/{path.relative_to(root)}" {field} {value}\n'
        for path in paths
        for field, value in fields.items()
    )
    run(["debugfs", "-w", "-f", "-", image], given=script.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busybox", type=Path, required=True)
    parser.add_argument(
        "--add", nargs=2, action="append", default=[], metavar=("FILE", "PATH_IN_IMAGE")
    )
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        populate(Path(folder), options.busybox, options.add)
        write_image(Path(folder), options.output)


if __name__ == "__main__":
    run_main(main)
