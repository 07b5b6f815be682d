"""A state folder on a small disk, which a test can fill."""

import contextlib
import os
import subprocess

from harness import MIB


@contextlib.contextmanager
def home_on(base, disk, *mount_arguments):
    disk.mkdir()
    subprocess.check_call(["mount", *mount_arguments, disk])
    clones = base.but(home=disk)
    (disk / "snapshots").symlink_to(base.home / "snapshots")
    try:
        yield clones
    finally:
        for entry in clones.json("ps"):
            clones.call("stop", entry["name"])
        subprocess.check_call(["umount", "--lazy", disk])


def fill(jiffy):
    with (jiffy.home / "ballast").open("ab") as ballast:
        for step in (8 * MIB, MIB // 8, 4096):
            while os.statvfs(jiffy.home).f_bfree * 4096 >= step:
                try:
                    os.posix_fallocate(ballast.fileno(), os.fstat(ballast.fileno()).st_size, step)
                except OSError:
                    break
