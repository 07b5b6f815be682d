"""Times a shared folder against the guest's own disk, by the guest's clock."""

import json
import os
import subprocess
from collections.abc import Iterator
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


def jiffy(*words: str) -> str:
    return subprocess.check_output(["lib/jiffy", *words], text=True)


def take_samples(rounds: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Each with the mode that it is of, or with "disk"."""
    subprocess.check_call(["debugfs", "-R", "rdump /opt/tree .", "image.ext4"], stdout=2)
    Path("tree/bulk").write_bytes(os.urandom(BULK_MIB << 20))
    setup = ["-v./tree:/shared:ro", "--setup=cp /shared/bulk /opt/tree"]
    jiffy("snapshot", "create", "folders", "--image=bench", "--kernel=lib/tuned", *setup)
    for place in ["disk", *MODES]:
        mount = [] if place == "disk" else [f"-v./tree:/opt/tree:{place}"]
        command = ["python3", "-c", IN_GUEST, "/opt/tree", str(rounds)]
        for line in jiffy("run", "--snapshot=folders", *mount, "--", *command).splitlines():
            yield place, json.loads(line)
