"""Takes every sample on one kind of host. It runs there, as root, and has trial.c do the timing."""

import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from world import GATEWAY, cut_off, iperf_server, tap_device

BUILD = Path(os.environ["JIFFY_BUILD"])
HARDWARE, COUNTED, WALL = "hardware", "counted time", "emulated wall time"

TRUE = ["/bin/true"]
NUMPY = ["python3", "-c", "import numpy"]
UNRECORDED = ["sh", "-c", "ls -l /usr/bin | sort | wc"]
VSOCK_MIB = 16
STREAM_ROUNDS = 6
PATIENCE = 3600
COUNTED_PATIENCE_MS = 5000  # a busy second of counted time takes a real minute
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


def run_trial(words: Sequence[str]) -> tuple[list[Sample], str]:
    """Gives the samples that it took, and why it failed, if it did."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        trial = subprocess.Popen(
            ["lib/trial", *words], stdout=output, stderr=errors, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            trial.wait(PATIENCE)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(trial.pid, signal.SIGKILL)  # any Firecracker that it has left running
        output.seek(0)
        errors.seek(0)
        samples = [json.loads(line) for line in output]
        said = errors.read().decode(errors="replace").strip()
        return samples, (said or f"status {trial.returncode}") if trial.wait() else ""


class Bench:
    def __init__(self, kind: str, rounds: int, firecracker: Path | None) -> None:
        self.kind, self.rounds = kind, rounds
        self.few = max(3, rounds // 10)  # for what takes long
        self.rivals = ["firecracker-file", "firecracker-uffd"] if firecracker else []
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
        for _ in range(TRIES):
            words = [scenario, snapshot, kernel, str(rounds), str(parameter), ",".join(contenders)]
            samples, failure = run_trial([*words, *command])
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

    def prepare(self, snapshot: str, command: Sequence[str] = TRUE) -> None:
        """Firecracker's guest gets the same parameters as Jiffy's."""
        self.take("", "prepare", ["jiffy"], snapshot=snapshot, command=command)
        if not Path("cmdline").exists():
            read = ["lib/jiffy", "run", f"--snapshot={snapshot}", "cat", "/proc/cmdline"]
            parameters = subprocess.check_output(read, text=True).strip()
            # QEMU may deliver an interrupt twice, and this one then deadlocks a guest.
            Path("cmdline").write_text(parameters + " no-kvmapf" * (self.kind == COUNTED))
        if self.rivals:
            self.take("", "prepare", self.rivals[:1], snapshot=snapshot, command=command)

    def fastest_rival(self) -> list[str]:
        def median(name: str) -> float:
            return float(statistics.median(each["call"] for each in self.samples["call"][name]))

        return sorted(self.rivals, key=median)[:1]

    def measure_latency(self) -> None:
        everyone = ["jiffy", *self.rivals]
        self.prepare("tuned")
        self.take("", "call", everyone)  # fills the page cache
        self.take("call", "call", [*everyone, "jiffy-net"], self.rounds)
        self.take("restore", "restore", [*everyone, "floor"], self.rounds // 2 + 1)
        self.take("boot", "boot", everyone[:2], self.few)
        self.take("pool", "repeat", ["jiffy", "jiffy-pool"], self.rounds // 2 + 1)
        self.take("rate 1", "rate", ["jiffy", *self.fastest_rival()], self.few, parameter=1)
        self.prepare("numpy", NUMPY)
        self.take("numpy", "call", everyone, self.few, "numpy", NUMPY)
        self.take("numpy running", "repeat", everyone[:2], self.few, "numpy", NUMPY)

    def measure_variants(self) -> None:
        everyone = ["jiffy", *self.rivals]
        self.take("unrecorded", "call", everyone, self.few, command=UNRECORDED)
        self.take("memory", "memory", everyone[:2], 3, parameter=8)
        self.take("count", "count", everyone[:2], 3)
        self.prepare("default")
        self.take("default kernel", "call", everyone, self.few, "default")

    def measure_load(self) -> None:
        pair = ["jiffy", *self.fastest_rival()]
        self.take("cold", "call", ["jiffy", *self.rivals], self.few, parameter=1)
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
            self.prepare("tap")
            for name, options in [("TAP out", []), ("TAP in", ["--reverse"])]:
                command = ["iperf3", "--json", "--time=2", "--client", GATEWAY, *options]
                for contender in pair * 2:  # one at a time has the device
                    self.take(name, "repeat", [contender], STREAM_ROUNDS // 2, "tap", command)

    def measure_disk(self) -> None:
        """Last, since Firecracker's clones write to the root disk that they share."""
        pair = ["jiffy", *self.rivals[:1]]
        self.prepare("disk", ["python3", "-c", HIDE_CACHES, *FIO.split(), "--rw=write", "--bs=1M"])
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
    subprocess.check_call(["cp", "--sparse=always", BUILD / "tests/bench/bench.ext4", "image.ext4"])
    Path("jails").mkdir()
    os.environ.update(JIFFY_HOME=str(library.with_name("home")), JIFFY_LIBEXEC=str(library))
    os.environ["FIRECRACKER"] = str(library)
    subprocess.check_output([library / "jiffy", "image", "import", "bench", "image.ext4"])


def measure(kind: str, rounds: int, kernel: Path, firecracker: Path | None, work: Path) -> Samples:
    os.umask(0o022)
    cut_off()
    if kind == COUNTED:  # whose clock jumps over waits for a disk
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=90%", "bench", work])
        os.environ["BENCH_PATIENCE_MS"] = str(COUNTED_PATIENCE_MS)
    os.chdir(work)
    stock(kernel, firecracker)

    bench = Bench(kind, rounds, firecracker)
    bench.measure_latency()
    if kind != WALL:
        bench.measure_variants()
    if kind != COUNTED:
        bench.measure_load()
        bench.measure_throughput()
        bench.measure_disk()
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
