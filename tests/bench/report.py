"""Turns the benchmark's samples into its table."""

import dataclasses
import math
import statistics
from collections.abc import Iterator

from folders import MODES
from measure import DISK_LOADS, REAL_WORK, VSOCK_MIB, Samples

P99_SAMPLES = 1000
QUARTILE_SAMPLES = 8


@dataclasses.dataclass
class Row:
    title: str
    unit: str
    ours: list[float]
    theirs: list[float]
    rival: str
    most: float | None = None  # the target for the ratio of the medians
    least: float | None = None
    ceiling: float | None = None  # the target for our median

    @property
    def ratio(self) -> float | None:
        return (
            statistics.median(self.ours) / statistics.median(self.theirs) if self.theirs else None
        )

    def ratio_range(self) -> tuple[float, float]:
        """What the ratio could be, given the spread of both sides."""
        (our_low, our_high), (low, high) = spread(self.ours), spread(self.theirs)
        return (our_low / high, our_high / low) if min(our_low, low) > 0 else (0, math.inf)

    def verdict(self) -> str:
        targets = []
        if self.ceiling:
            low, high = spread(self.ours)
            outcome = judge(high <= self.ceiling, low > self.ceiling)
            targets.append(f"≤ {self.ceiling:g} {self.unit} {outcome}")
        if self.theirs and self.most:
            low, high = self.ratio_range()
            targets.append(f"≤ {self.most:.3g} {judge(high <= self.most, low > self.most)}")
        if self.theirs and self.least:
            low, high = self.ratio_range()
            targets.append(f"≥ {self.least:g} {judge(low >= self.least, high < self.least)}")
        return "; ".join(targets)


def judge(is_met: bool, is_missed: bool) -> str:
    return "met" if is_met else "missed" if is_missed else "undecided"


def spread(values: list[float]) -> tuple[float, float]:
    """The middle half, or all of a few."""
    if len(values) < QUARTILE_SAMPLES:
        return min(values), max(values)
    return percentile(values, 25), percentile(values, 75)


def percentile(values: list[float], rank: int) -> float:
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]


def number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"


def describe(values: list[float]) -> str:
    """With too few samples for a p95, the nearest rank to it is the largest."""
    if not values:
        return ""
    ranks = [95] + [99] * (len(values) >= P99_SAMPLES)
    figures = [statistics.median(values), *(percentile(values, rank) for rank in ranks)]
    return " / ".join(map(number, figures))


class Rows:
    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def values(self, name: str, contender: str, field: str, scale: float = 1) -> list[float]:
        taken = self.samples.get(name, {}).get(contender, [])
        return [each[field] * scale for each in taken if field in each]

    def compare(
        self, title: str, name: str, field: str, unit: str, ours: str = "jiffy", **targets: float
    ) -> Row:
        """Against the best of Firecracker's back ends."""
        scale = {"ms": 1e-3, "MiB": 1 / 1024}.get(unit, 1)
        rivals = {
            contender: self.values(name, contender, field, scale)
            for contender in self.samples.get(name, {})
            if contender.startswith("firecracker")
        }
        choose = max if "least" in targets else min
        best = choose(rivals, key=lambda each: statistics.median(rivals[each]), default="")
        return Row(
            title,
            unit,
            self.values(name, ours, field, scale),
            rivals.get(best, []),
            best,
            **targets,
        )

    def above_running(self) -> Row:
        row = self.compare(
            "`import numpy`, above a running guest", "numpy", "call", "ms", most=1 / 2
        )
        running = self.compare("", "numpy running", "call", "ms")
        # Every pairing, so that the spread of both measurements counts.
        row.ours = [new - old for new in row.ours for old in running.ours]
        row.theirs = [new - old for new in row.theirs for old in running.theirs]
        return row

    def latency(self) -> Iterator[Row]:
        yield self.compare("call: `/bin/true` in a new clone", "call", "call", "ms", most=1 / 3)
        networked, plain = (
            self.values("call", who, "call", 1e-3) for who in ("jiffy-net", "jiffy")
        )
        yield Row("call with `--net`, against one without", "ms", networked, plain, "Jiffy", 1.25)
        first = self.compare("the first call of a process, not preloaded", "call", "call", "ms")
        first.ours = self.values("first call", "jiffy", "call", 1e-3)
        yield first
        yield self.compare("call with the default kernel", "default kernel", "call", "ms")
        yield self.compare("call of an unrecorded command", "unrecorded", "call", "ms")
        yield self.compare("call from a cold page cache", "cold", "call", "ms")
        yield self.compare("teardown", "call", "teardown", "ms")
        yield self.above_running()
        for name in REAL_WORK:
            yield self.compare(name, name, "call", "ms", most=0.8)
        restore = self.compare("restore, to the first instruction", "restore", "restore", "ms")
        yield restore
        floor = self.values("restore", "floor", "restore", 1e-3)
        yield Row("restore, against the floor", "ms", restore.ours, floor, "the floor")
        pooled, running = (
            self.values("pool", who, "call", 1e-3) for who in ("jiffy-pool", "jiffy")
        )
        yield Row(
            "pooled call, against a running sandbox", "ms", pooled, running, "Jiffy", most=1.25
        )
        yield self.compare("cold boot, until the agent is ready", "boot", "boot", "ms", most=0.9)

    def load(self) -> Iterator[Row]:
        for title, ours in (("a complete call", "jiffy"), ("a call with reuse", "jiffy-reuse")):
            yield self.compare(f"processor time for {title}", "rate 1", "processor", "ms", ours)
        yield self.compare("calls with reuse", "rate 1", "rate", "/s", "jiffy-reuse", least=10)
        for at_once in (1, 8, 32):
            name = f"rate {at_once}"
            yield self.compare(f"complete calls, {at_once} at once", name, "rate", "/s", least=3)
            if at_once > 1:
                yield self.compare(f"call, {at_once} at once", name, "call", "ms")
        yield self.compare(
            "the monitor's private memory", "memory", "monitor_kib", "KiB", most=1 / 4, ceiling=512
        )
        yield self.compare(
            "host memory for a further clone", "memory", "clone_kib", "MiB", ceiling=2
        )

    def throughput(self) -> Iterator[Row]:
        for name in DISK_LOADS:
            yield self.compare(f"disk, {name}", name, "throughput", "MiB/s", least=1)
        for way, words in (("out", "from"), ("in", "to")):
            row = self.compare(
                f"vsock, {words} the guest", f"vsock {way}", "call", "MiB/s", least=1
            )
            row.ours = [VSOCK_MIB * 1e6 / value for value in row.ours]
            row.theirs = [VSOCK_MIB * 1e6 / value for value in row.theirs]
            yield row
            yield self.compare(
                f"TAP, {words} the guest", f"TAP {way}", "throughput", "MiB/s", least=1
            )

    def folders(self) -> Iterator[Row]:
        for mode in MODES:
            ours, disk = (self.values("folders", each, "status", 1e-3) for each in (mode, "disk"))
            yield Row(f"warm `git status` in a folder, `:{mode}`", "ms", ours, disk, "its disk", 3)
        for mode in MODES:
            ours, disk = (self.values("folders", each, "throughput") for each in (mode, "disk"))
            yield Row(
                f"reading from a folder, `:{mode}`", "MiB/s", ours, disk, "its disk", least=0.5
            )

    def all(self) -> list[Row]:
        rows = (*self.latency(), *self.load(), *self.throughput(), *self.folders())
        return [row for row in rows if row.ours]


def make_table(kind: str, samples: Samples) -> str:
    """In Markdown."""
    lines = [
        f"| {kind} | Jiffy p50 / p95 | Firecracker p50 / p95 | samples | ratio | target |",
        "|---|---|---|---|---|---|",
    ]
    for row in Rows(samples).all():
        rival = "" if row.rival in ("", "firecracker-file") else f" ({row.rival.split('-')[-1]})"
        cells = [
            f"{row.title} ({row.unit})",
            describe(row.ours),
            describe(row.theirs) + rival,
            str(len(row.ours)),
            "" if row.ratio is None else f"{row.ratio:.2f}",
            row.verdict(),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    for contender, failures in samples.get("failures", {}).items():
        places = ", ".join(failure["in"] for failure in failures)
        lines.append(f"\nRounds that failed with {contender}, and were repeated: {places}.")
    return "\n".join(lines) + "\n"
