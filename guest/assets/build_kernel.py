"""Builds the tuned guest kernel from Debian's source, unless it is cached, and prints its path.

An argument names a place for a copy.
"""

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from tools import BuildError, cache_folder, run, run_main

SOURCE = Path("/usr/src/linux-source-6.12.tar.xz")
SETTINGS = Path(__file__).with_name("tuned.config").resolve()

# Fixed, so that the same input gives the same bytes.
IDENTITY = ["KBUILD_BUILD_USER=jiffy", "KBUILD_BUILD_HOST=jiffy", "KBUILD_BUILD_TIMESTAMP=@0"]


def check_settings(configuration: Path) -> None:
    """Kconfig drops a setting whose conditions are not met, without a word."""
    made = dict(line.split("=", 1) for line in configuration.read_text().split("\n") if "=" in line)
    wanted = (
        line.split("=") for line in SETTINGS.read_text().split() if line.startswith("CONFIG_")
    )
    if dropped := [name for name, value in wanted if made.get(name, "n") != value]:
        raise BuildError(f"this source does not take {', '.join(dropped)}; mend {SETTINGS}")


def build(work: Path) -> None:
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    run(["tar", "--extract", "--strip-components=1", "--file", SOURCE], folder=work)
    run(["make", f"KCONFIG_ALLCONFIG={SETTINGS}", "alldefconfig"], folder=work)
    check_settings(work / ".config")
    run(["make", f"--jobs={len(os.sched_getaffinity(0))}", *IDENTITY, "vmlinux"], folder=work)
    run(["sync", work / "vmlinux"])


def main() -> None:
    facts = SOURCE.stat()
    key = hashlib.sha256(f"{facts.st_size} {facts.st_mtime}".encode() + SETTINGS.read_bytes())

    folder = cache_folder() / "tuned"
    folder.mkdir(parents=True, exist_ok=True)
    kernel = folder / f"vmlinux-{key.hexdigest()[:16]}"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.exists():
            print(
                "Building the tuned kernel, which takes some minutes", file=sys.stderr, flush=True
            )
            build(folder / "work")
            for older in folder.glob("vmlinux-*"):
                older.unlink()
            (folder / "work/vmlinux").rename(kernel)
            shutil.rmtree(folder / "work")
        for copy in sys.argv[1:]:
            shutil.copyfile(kernel, copy)
    print(kernel)


if __name__ == "__main__":
    run_main(main)
