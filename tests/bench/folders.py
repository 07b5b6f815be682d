"""Times a shared folder against the guest's own disk, by the guest's clock."""

import os
import subprocess
from pathlib import Path

MODES = ["rw", "ro", "overlay"]
BULK_MIB = 64

# Each place has the same files, and a copy of git's index on the disk, which git can refresh.
IN_GUEST = """
import json, os, subprocess, sys, time

def seconds(*command):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True, env={"GIT_INDEX_FILE": "/index"})
    return time.monotonic() - began

os.chdir(sys.argv[1])
subprocess.run(["cp", ".git/index", "/index"], check=True)
status = ["/usr/bin/git", "-c", "safe.directory=*", "status"]
seconds(*status), seconds(*status)
for _ in range(int(sys.argv[2])):
    print(json.dumps({"status": seconds(*status) * 1e6}))
for _ in range(int(sys.argv[2])):
    os.sync()
    open("/proc/sys/vm/drop_caches", "wb", 0).write(b"1")
    with open("bulk", "rb", 0) as file:
        piece, began = bytearray(1 << 20), time.monotonic()
        size = sum(iter(lambda: file.readinto(piece), 0))
        print(json.dumps({"throughput": size / 2**20 / (time.monotonic() - began)}))
"""


def prepare() -> None:
    subprocess.check_call(["debugfs", "-R", "rdump /opt/tree .", "image.ext4"], stdout=2)
    Path("tree/bulk").write_bytes(os.urandom(BULK_MIB << 20))
    machine = ["--image=bench", "--kernel=lib/tuned"]
    setup = ["-v./tree:/shared:ro", "--setup=cp /shared/bulk /opt/tree"]
    subprocess.check_output(["lib/jiffy", "snapshot", "create", "folders", *machine, *setup])


def make_command(place: str, rounds: int) -> list[str]:
    """For a mode, or for "disk". It prints a sample on each line."""
    mount = [] if place == "disk" else [f"-v./tree:/opt/tree:{place}"]
    script = ["python3", "-uc", IN_GUEST, "/opt/tree", str(rounds)]
    return ["lib/jiffy", "run", "--snapshot=folders", *mount, "--", *script]
