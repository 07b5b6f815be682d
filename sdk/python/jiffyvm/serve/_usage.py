"""Asks a guest what it uses. Reads guest-controlled bytes."""

import datetime
import re
import time
from typing import Any

from ._box import Box
from ._refusals import Refusal

_SCRIPT = (
    "cat /proc/meminfo; stat -f -c 'disk %S %b %f' /; "
    "head -n 1 /proc/stat; sleep 0.1; head -n 1 /proc/stat"
)
_IDLE = slice(3, 5)  # of the times in /proc/stat


def timestamp(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _numbers(text: str, label: str) -> list[list[int]]:
    lines = re.findall(rf"^{label}((?: +\d{{1,20}}\b)+)", text, re.MULTILINE | re.ASCII)
    return [[int(word) for word in line.split()] for line in lines]


async def take_sample(box: Box) -> dict[str, Any]:
    text = (
        await box.sandbox.run(_SCRIPT, user="0", cwd="/", timeout=30, output_limit="16K")
    ).stdout
    try:
        total, available, cached = (
            _numbers(text, f"{name}:")[0][0] * 1024
            for name in ("MemTotal", "MemAvailable", "Cached")
        )
        ((block, blocks, free),) = _numbers(text, "disk")
        before, after = _numbers(text, "cpu")
    except (IndexError, ValueError):
        raise Refusal(
            500, "the sandbox cannot tell its usage; it needs sh, cat, head and stat"
        ) from None
    ticks, idle = sum(after) - sum(before), sum(after[_IDLE]) - sum(before[_IDLE])
    now = time.time()
    return {
        "timestamp": timestamp(now),
        "timestampUnix": int(now),
        "cpuCount": box.record.cpus,
        "cpuUsedPct": round(100 * (1 - idle / ticks), 1) if ticks > 0 else 0.0,
        "memUsed": total - available,
        "memTotal": total,
        "memCache": cached,
        "diskUsed": block * (blocks - free),
        "diskTotal": block * blocks,
    }
