"""Takes every sample on one kind of host. It runs there, as root, and has trial.c do the timing."""

import contextlib
import json
import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import folders
from world import GATEWAY, cut_off, iperf_server, tap_device

BUILD = Path(os.environ["JIFFY_BUILD"])
HARDWARE, COUNTED, WALL = "hardware", "counted time", "emulated wall time"

PARTS = ["latency", "variants", "work", "folders", "load", "throughput"]

TRUE = ["/bin/true"]
NUMPY = ["python3", "-c", "import numpy"]
UNRECORDED = ["sh", "-c", "ls -l /usr/bin | sort | wc"]
PIP = "python3 -m pip --quiet --disable-pip-version-check install --root-user-action=ignore"
REAL_WORK = {
    "filling 256 MiB": ["dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1"],
    "`node -v`": ["node", "-v"],
    "`pip install` of three wheels": [
        *("sh", "-c"),
        f"{PIP} --index-url=file:///opt/index --target=$(mktemp -d) idna six toolz",
    ],
    "toolz's tests, by pytest": [
        *("sh", "-c"),
        "cd /opt/package && python3 -m pytest --quiet -p no:cacheprovider toolz/tests",
    ],
    "`git status` of 10,000 files": ["git", "-c", "safe.directory=*", "-C", "/opt/tree", "status"],
}
FILE, UFFD, HUGE_FILE, HUGETLB = (
    f"firecracker-{name}" for name in ("file", "uffd", "hugefile", "hugetlb")
)
HUGE_PAGES = Path("/proc/sys/vm/nr_hugepages")
HUGE_PAGES_FOR_A_GUEST = 256
RATE_CALLS = 48
VSOCK_MIB = 16
STREAM_ROUNDS = 6
PATIENCE, BRIEF_PATIENCE = 900, 120  # real seconds for one sample; the second in counted time
LOOK_PERIOD = 0.5
BATTERY_CLOCK = Path("/sys/class/rtc/rtc0/since_epoch")
COUNTED_PATIENCE_MS = 20000  # a busy second of counted time takes a real minute
TRIES = 4
FIRECRACKER_USER = 54321  # as in firecracker.c
FIO = "fio --output-format=json --alloc-size=1024 --max-jobs=2 --thread --name=f --filename=/f"
FIO += " --size=32M --direct=1 --ioengine=libaio"
# On the emulated host, Firecracker's guest finds a size of cache line that makes fio abort.
HIDE_CACHES = """import ctypes, os, sys
ctypes.CDLL(None).mount(b"none", b"/sys/devices/system/cpu/cpu0/cache", b"tmpfs", 0, None)
os.execvp("fio", sys.argv[1:])"""
DISK_LOADS = {
    "sequential read": "--rw=read --bs=1M --iodepth=4 --loops=4",
    "sequential write": "--rw=write --bs=1M --iodepth=4 --loops=4",
    "4K random read": "--rw=randread --bs=4k --iodepth=32 --runtime=2",
    "4K random write": "--rw=randwrite --bs=4k --iodepth=32 --runtime=2",
}

Sample = dict[str, Any]
Samples = dict[str, dict[str, list[Sample]]]  # by measurement, and then by contender


def real_time() -> float:
    """In counted time, only the emulated host's battery clock keeps it."""
    return int(BATTERY_CLOCK.read_text()) if "JIFFY_EMULATED" in os.environ else time.time()


def await_trial(trial: "subprocess.Popen[bytes]", output: int, patience: int) -> None:
    """Or until it has printed nothing for that long. The emulator now and then hangs a guest."""
    ended, printed, deadline = os.pidfd_open(trial.pid), 0, real_time() + patience
    while not select.select([ended], [], [], LOOK_PERIOD)[0] and real_time() < deadline:
        if os.fstat(output).st_size > printed:
            printed, deadline = os.fstat(output).st_size, real_time() + patience
    os.close(ended)


def run_trial(words: Sequence[str], patience: int) -> tuple[list[Sample], str]:
    """Gives the samples that it took, and why it failed, if it did."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        trial = subprocess.Popen(words, stdout=output, stderr=errors, start_new_session=True)
        await_trial(trial, output.fileno(), patience)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(trial.pid, signal.SIGKILL)  # any Firecracker that it has left running
        output.seek(0)
        errors.seek(0)
        samples = [json.loads(line) for line in output]
        said = errors.read().decode(errors="replace").strip()
        return samples, (said or f"status {trial.returncode}") if trial.wait() else ""


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    os.environ.update(variables)
    yield
    for name in variables:
        del os.environ[name]


@contextlib.contextmanager
def huge_pages_for_firecracker() -> Iterator[None]:
    """Both kinds take root to set up. Jiffy needs neither."""
    Path("huge").mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "huge=always", "bench", "huge"])
    subprocess.check_call(["cp", "--sparse=always", "image.ext4", "hugetlb.ext4"])
    before = int(HUGE_PAGES.read_text())
    HUGE_PAGES.write_text(str(before + HUGE_PAGES_FOR_A_GUEST))
    try:
        yield
    finally:
        HUGE_PAGES.write_text(str(before))
        subprocess.check_call(["umount", "--lazy", "huge"])


class Bench:
    def __init__(self, kind: str, rounds: int, firecracker: Path | None) -> None:
        self.kind, self.rounds = kind, rounds
        self.few = max(3, rounds // 10)  # for what takes long
        self.rivals = [FILE, UFFD, HUGE_FILE, HUGETLB] if firecracker else []
        self.samples: Samples = {}

    def take(
        self,
        name: str,
        scenario: str,
        contenders: Sequence[str],
        rounds: int = 1,
        snapshot: str = "tuned",
        command: Sequence[str] = TRUE,
        parameter: int = 0,
    ) -> None:
        """A round that fails is recorded and repeated. Samples with no name are not kept."""
        print(f"bench: {self.kind}: {name or scenario}", file=sys.stderr, flush=True)
        kernel = "lib/vmlinux" if snapshot == "default" else "lib/tuned"
        patience = BRIEF_PATIENCE if self.kind == COUNTED and command == TRUE else PATIENCE
        for _ in range(TRIES):
            words = [scenario, snapshot, kernel, str(rounds), str(parameter), ",".join(contenders)]
            samples, failure = run_trial(["lib/trial", *words, *command], patience)
            turns = sum(scenario != "rate" or "rate" in sample for sample in samples)
            for sample in samples if name else ():
                self.record(name, sample.pop("contender"), sample)
            if not failure:
                return
            blamed = contenders[turns % len(contenders)]
            print(f"bench: {self.kind}: {blamed} failed: {failure}", file=sys.stderr, flush=True)
            subprocess.call("dmesg | tail -n 8 >&2", shell=True)
            self.record("failures", blamed, {"in": name or scenario, "reason": failure})
            rounds -= turns // len(contenders)
        sys.exit(f"bench: {self.kind}: {name or scenario} failed {TRIES} times")

    def record(self, name: str, contender: str, sample: Sample) -> None:
        self.samples.setdefault(name, {}).setdefault(contender, []).append(sample)

    def prepare(
        self, snapshot: str, command: Sequence[str] = TRUE, unused: Sequence[str] = ()
    ) -> None:
        """Firecracker's guest gets the same parameters as Jiffy's. `unused` names rivals."""
        self.take("", "prepare", ["jiffy"], snapshot=snapshot, command=command)
        if not Path("cmdline").exists():
            read = ["lib/jiffy", "run", f"--snapshot={snapshot}", "cat", "/proc/cmdline"]
            parameters = subprocess.check_output(read, text=True).strip()
            # QEMU may deliver an interrupt twice, and this one then deadlocks a guest.
            Path("cmdline").write_text(parameters + " no-kvmapf" * (self.kind == COUNTED))
        if self.rivals:
            makers = [rival for rival in (FILE, HUGETLB) if rival not in unused]
            self.take("", "prepare", makers, snapshot=snapshot, command=command)
        if self.rivals and HUGE_FILE not in unused:
            shutil.copy(f"{snapshot}.memory", "huge")
            os.chown(f"huge/{snapshot}.memory", FIRECRACKER_USER, FIRECRACKER_USER)

    def forget(self, snapshot: str) -> None:
        """Each takes some GiB, which may be of memory."""
        subprocess.check_output(["lib/jiffy", "snapshot", "rm", snapshot])
        for file in [*Path().glob(f"{snapshot}.*"), *Path("huge").glob(f"{snapshot}.*")]:
            file.unlink()

    def fastest_rivals(self, name: str = "call") -> list[str]:
        def median(rival: str) -> float:
            return float(statistics.median(each["call"] for each in self.samples[name][rival]))

        return sorted(self.samples[name].keys() & self.rivals, key=median)

    def take_best(self, name: str, snapshot: str, command: Sequence[str]) -> None:
        """For a slow command. One round finds the best rival, and only that goes on."""
        rivals = [rival for rival in self.rivals if rival != UFFD or self.kind != COUNTED]
        self.take(name, "call", ["jiffy", *rivals], 1, snapshot, command)
        pair = ["jiffy", *self.fastest_rivals(name)[:1]]
        self.take(name, "call", pair, self.few - 1, snapshot, command)

    def measure_latency(self) -> None:
        everyone = ["jiffy", *self.rivals]
        self.prepare("tuned")
        self.take("", "call", everyone)  # fills the page cache
        self.take("call", "call", [*everyone, "jiffy-net"], self.rounds)
        with environment(BENCH_NO_PRELOAD="1"):
            for _ in range(self.few):
                self.take("first call", "call", ["jiffy"])
        self.take("restore", "restore", [*everyone, "floor"], self.rounds // 2 + 1)
        self.take("boot", "boot", ["jiffy", *self.rivals[::3]], self.few)
        self.take("pool", "repeat", ["jiffy", "jiffy-pool"], self.rounds // 2 + 1)
        with environment(BENCH_CALLS=str(RATE_CALLS // (4 if self.kind == WALL else 1))):
            self.take("rate 1", "rate", ["jiffy", *self.without_pool()[:2]], self.few, parameter=1)
        with environment(BENCH_CALLS=str(RATE_CALLS * (1 if self.kind == WALL else 6))):
            self.take("rate 1", "rate", ["jiffy-reuse"], self.few, parameter=1)
        self.prepare("numpy", NUMPY)
        self.take_best("numpy", "numpy", NUMPY)
        pair = ["jiffy", *self.fastest_rivals("numpy")[:1]]
        self.take("numpy running", "repeat", pair, self.few, "numpy", NUMPY)
        self.forget("numpy")

    def without_pool(self) -> list[str]:
        """The rivals that need no huge pages set aside for each of many guests, fastest first."""
        return [rival for rival in self.fastest_rivals() if rival != HUGETLB]

    def measure_variants(self) -> None:
        everyone = ["jiffy", *self.rivals]
        self.take("unrecorded", "call", everyone, self.few, command=UNRECORDED)
        self.take("memory", "memory", everyone[:2], 3, parameter=8)
        self.take("count", "count", ["jiffy", *self.fastest_rivals()[:1]], 3)
        self.prepare("default")
        self.take("default kernel", "call", everyone, self.few, "default")
        self.forget("default")

    def measure_real_work(self) -> None:
        for name, command in REAL_WORK.items():
            self.prepare("work", command)
            self.take_best(name, "work", command)
            self.forget("work")

    def measure_folders(self) -> None:
        print(f"bench: {self.kind}: folders", file=sys.stderr, flush=True)
        folders.prepare()
        for place in ["disk", *folders.MODES]:
            for _ in range(TRIES):
                command = folders.make_command(place, self.few)
                samples, failure = run_trial(command, 2 * BRIEF_PATIENCE)
                if not failure:
                    break
                self.record("failures", "jiffy", {"in": f"folders, {place}", "reason": failure})
            else:
                sys.exit(f"bench: {self.kind}: a folder failed {TRIES} times: {failure}")
            for sample in samples:
                self.record("folders", place, sample)

    def measure_load(self) -> None:
        pair = ["jiffy", *self.without_pool()[:1]]
        with environment(BENCH_NO_PRELOAD="1"):
            self.take("cold", "call", ["jiffy", *self.rivals[:2]], self.few, parameter=1)
        for at_once in (8, 32):
            self.take(f"rate {at_once}", "rate", pair, self.rounds // 100 + 1, parameter=at_once)

    def measure_throughput(self) -> None:
        pair = ["jiffy", *self.rivals[:1]]
        zeros = ["head", f"--bytes={VSOCK_MIB}M", "/dev/zero"]
        self.take("vsock out", "repeat", pair, STREAM_ROUNDS, command=zeros)
        self.take(
            "vsock in",
            "repeat",
            pair,
            STREAM_ROUNDS,
            command=["wc", "-c"],
            parameter=VSOCK_MIB << 20,
        )
        with tap_device(FIRECRACKER_USER), iperf_server():
            self.prepare("tap", unused=[HUGE_FILE, HUGETLB])
            for name, options in [("TAP out", []), ("TAP in", ["--reverse"])]:
                command = ["iperf3", "--json", "--time=2", "--client", GATEWAY, *options]
                for contender in pair * 2:  # one at a time has the device
                    self.take(name, "repeat", [contender], STREAM_ROUNDS // 2, "tap", command)

    def measure_disk(self) -> None:
        """Last, since Firecracker's clones write to the root disk that they share."""
        pair = ["jiffy", *self.rivals[:1]]
        fill = ["python3", "-c", HIDE_CACHES, *FIO.split(), "--rw=write", "--bs=1M"]
        self.prepare("disk", fill, unused=[HUGE_FILE, HUGETLB])
        for name, load in DISK_LOADS.items():
            self.take(name, "repeat", pair, STREAM_ROUNDS, "disk", [*FIO.split(), *load.split()])


def stock(kernel: Path, firecracker: Path | None) -> None:
    """Copies everything here, so that both monitors read it from the same kind of place."""
    library = Path("lib").resolve()
    shutil.copytree(
        BUILD / "prefix/libexec/jiffy", library, ignore=shutil.ignore_patterns("*emul*")
    )
    programs = [
        BUILD / name for name in ("prefix/bin/jiffy", "tests/bench/trial", "tests/bench/floor")
    ]
    for program in programs + (
        [firecracker / "firecracker", firecracker / "jailer"] if firecracker else []
    ):
        shutil.copy(program, library)
    shutil.copy(kernel, library / "tuned")
    # Linking a file into a jail changes its times, and Jiffy would then check all of it again.
    for name in ("tuned", "vmlinux", "initrd"):
        shutil.copy(library / name, library / f"{name}.copy")
    subprocess.check_call(["cp", "--sparse=always", BUILD / "tests/bench/bench.ext4", "image.ext4"])
    Path("jails").mkdir()
    os.environ.update(JIFFY_HOME=str(library.with_name("home")), JIFFY_LIBEXEC=str(library))
    os.environ["FIRECRACKER"] = str(library)
    subprocess.check_output([library / "jiffy", "image", "import", "bench", "image.ext4"])


def measure(
    kind: str, rounds: int, kernel: Path, firecracker: Path | None, parts: list[str], work: Path
) -> Samples:
    os.umask(0o022)
    cut_off()
    if kind == COUNTED:  # whose clock jumps over waits for a disk
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=90%", "bench", work])
        os.environ["BENCH_PATIENCE_MS"] = str(COUNTED_PATIENCE_MS)
    os.chdir(work)
    stock(kernel, firecracker)

    bench = Bench(kind, rounds, firecracker)
    steps = {
        "latency": [bench.measure_latency],
        "variants": [bench.measure_variants] * (kind != WALL),
        "work": [bench.measure_real_work] * (kind != WALL),
        "folders": [bench.measure_folders] * (kind != WALL),
        "load": [bench.measure_load] * (kind != COUNTED),
        "throughput": [bench.measure_throughput, bench.measure_disk] * (kind != COUNTED),
    }
    with huge_pages_for_firecracker() if firecracker else contextlib.nullcontext():
        for step in (step for part in PARTS if part in parts for step in steps[part]):
            step()
    for by_contender in bench.samples.values():
        for sample in (each for taken in by_contender.values() for each in taken):
            summarize_output(sample)
    return bench.samples


def summarize_output(sample: Sample) -> None:
    """Replaces what fio or iperf3 printed by its figure, in MiB/s."""
    output = sample.pop("output", None) or ""
    report = json.loads(output) if output.startswith("{") else {}
    if "jobs" in report:
        sample["throughput"] = sum(report["jobs"][0][way]["bw"] for way in ("read", "write")) / 1024
    elif report:
        sample["throughput"] = report["end"]["sum_received"]["bits_per_second"] / 8 / 2**20
