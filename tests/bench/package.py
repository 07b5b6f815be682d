"""Measures the Python package, and prints a table. Start it with ./dev bench --python.

Its arguments choose among the parts; by default it takes all.
"""

import asyncio
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiffyvm
import server

BUILD = Path(os.environ["JIFFY_BUILD"])
SAMPLES = 21  # as in library.c
SETTLING_SECONDS = 0.1  # twice as long as a pool puts its work off
CLONES = 8
SLEEPERS = 200
TRUE = ["/bin/true"]


def settle(pool):
    while pool and pool.ready < 2:
        time.sleep(SETTLING_SECONDS)
    time.sleep(SETTLING_SECONDS)


def median_ms(call, pool=None, samples=SAMPLES):
    times = []
    for _ in range(samples):
        settle(pool)
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
        result.check()
    return statistics.median(times) * 1000


async def async_median_ms(name):
    times = []
    async with jiffyvm.AsyncPool(name) as pool:
        for _ in range(SAMPLES):
            settle(pool)
            began = time.perf_counter()
            result = await pool.run(TRUE)
            times.append(time.perf_counter() - began)
            result.check()
    return statistics.median(times) * 1000


def row(name, figure, base=None, target=None):
    ratio = f"{figure / base:.3g}" if base else ""
    verdict = f"≤ {target} {'met' if figure / base <= target else 'missed'}" if target else ""
    print(f"| {name} | {figure:.3g} | {ratio} | {verdict} |", flush=True)


def measure_overhead():
    times = subprocess.check_output(["./library", "pool", "plain"]).split()
    from_c = statistics.median(map(int, times)) / 1000
    row("pooled `/bin/true` from C (ms)", from_c)
    with jiffyvm.Pool("plain") as pool:
        row("the same from Python (ms)", median_ms(lambda: pool.run(TRUE), pool), from_c, 1.1)
    row("the same from asyncio (ms)", asyncio.run(async_median_ms("plain")), from_c, 1.1)


def free_mib():
    """With the pages that each processor keeps at hand, which /proc/meminfo leaves out."""
    free = re.search(r"MemFree: *(\d+)", Path("/proc/meminfo").read_text())[1]
    at_hand = re.findall(r"count: *(\d+)", Path("/proc/zoneinfo").read_text())
    return (int(free) + 4 * sum(map(int, at_hand))) / 1024


def measure_code():
    jiffyvm.Snapshot.create("code", "bench", modules=[])
    with jiffyvm.Sandbox("code") as box:
        starting = median_ms(lambda: box.run(["python3", "-c", "1+1"]), samples=5)
        row("`python3 -c 1+1` in a running sandbox (ms)", starting)
        row('`run_code("1+1")` there (ms)', median_ms(lambda: box.run_code("1+1")), starting)
    with jiffyvm.Pool("code") as pool:
        pooled = median_ms(lambda: pool.run_code("1+1"), pool)
        row('pooled `run_code("1+1")` (ms)', pooled, starting, 0.2)


def measure_capacity():
    code = "numpy.ones(1000).sum()"
    snapshot = jiffyvm.Snapshot.create("numpy", "bench", modules="numpy")
    row("a snapshot with numpy imported, and its disk (MiB)", snapshot.info.stored_size / 2**20)
    with jiffyvm.Pool(snapshot) as pool:
        row("pooled call of numpy (ms)", median_ms(lambda: pool.run_code(code), pool, 5))
        began = time.perf_counter()
        for _ in range(SAMPLES):
            pool.run_code(code).check()
        settle(pool)
        row("such calls in a row (/s)", SAMPLES / (time.perf_counter() - began - SETTLING_SECONDS))
    time.sleep(1)
    before = free_mib()
    clones = [jiffyvm.Sandbox(snapshot) for _ in range(CLONES)]
    for clone in clones:
        clone.run_code(code).check()
    row("host memory for each clone that has made one (MiB)", (before - free_mib()) / CLONES)


def disk_mib(folder):
    """Of the files that nothing else shares."""
    files = (path.lstat() for path in Path(folder).rglob("*"))
    return sum(file.st_blocks for file in files if file.st_nlink == 1) / 2048


def measure_hibernation():
    def first_call(reach):
        began = time.perf_counter()
        box = reach()
        box.run(TRUE).check()
        return box, (time.perf_counter() - began) * 1000

    restores, wakes, changed = [], [], 0
    for number in range(SLEEPERS):
        name = f"sleeper-{number}"
        settle(None)
        box, restore = first_call(lambda name=name: jiffyvm.Sandbox("plain", name=name))
        box.files.write("/own", os.urandom(2**20))
        box.run(["sync"]).check()
        figures = box.statistics()
        changed += (figures.pages_dirtied * 4096 + figures.disk_written) / 2**20
        box.hibernate()
        box.close()
        restores.append(restore)
    stored = disk_mib(Path(os.environ["JIFFY_HOME"], "sandboxes"))
    assert {vm.kind for vm in jiffyvm.vms()} == {"hibernated"}
    for name in jiffyvm.Sandbox.names()[:SAMPLES]:
        settle(None)
        box, wake = first_call(lambda name=name: jiffyvm.Sandbox.attach(name))
        box.stop()
        wakes.append(wake)
    restore = statistics.median(restores)
    row("a kept sandbox's restore, and `/bin/true` (ms)", restore)
    row("waking a hibernated one, and the same (ms)", statistics.median(wakes), restore, 1.5)
    row(f"what each of {SLEEPERS} has changed, with a file of 1 MiB (MiB)", changed / SLEEPERS)
    row("the disk that each takes, hibernated (MiB)", stored / SLEEPERS, changed / SLEEPERS, 1.1)
    for name in jiffyvm.Sandbox.names():
        jiffyvm.Sandbox.attach(name).stop()


def measure_server():
    shutil.copytree(BUILD / "tests/system/home/images/userland", "home/images/userland")
    with server.running("userland") as client:
        with jiffyvm.Pool("base") as pool:
            pooled = median_ms(lambda: pool.run(server.COMMAND), pool)
        row("pooled `bash -l -c /bin/true` from Python (ms)", pooled)
        row(
            "through the server, with a create (ms)",
            client.median_ms(client.bare, SAMPLES),
            pooled,
            3,
        )
        row(
            "the same with the time that E2B's SDK takes (ms)",
            client.median_ms(client.with_sdk, SAMPLES),
            pooled,
        )


PARTS = {
    "overhead": measure_overhead,
    "code": measure_code,
    "capacity": measure_capacity,
    "hibernation": measure_hibernation,
    "server": measure_server,
}


def main():
    # In memory, since the clock of counted time jumps over waits for a disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        os.chdir(work)
        shutil.copytree(
            BUILD / "prefix/libexec/jiffy", "lib", ignore=shutil.ignore_patterns("*emul*")
        )
        shutil.copy(BUILD / "tests/bench/library", work)
        os.environ.update(JIFFY_HOME=f"{work}/home", JIFFY_LIBEXEC=f"{work}/lib")
        jiffyvm.images.add("bench", BUILD / "tests/bench/bench.ext4")
        jiffyvm.Snapshot.create("plain", "bench", warm=TRUE)
        print("| figure | median | ratio | target |\n|---|---|---|---|")
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()


if __name__ == "__main__":
    main()
