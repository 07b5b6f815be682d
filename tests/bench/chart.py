"""Draws the time of one call, split by phase, as SVG."""

import statistics

from measure import Samples

PHASES = {
    "jail": ("start the process, and jail it", "#4477aa"),
    "restore": ("restore", "#66ccee"),
    "start": ("reseed, and start the command", "#228833"),
    "run": ("run it", "#ccbb44"),
    "teardown": ("teardown, after the call", "#dddddd"),
}
NAMES = {
    "jiffy": "Jiffy",
    "jiffy-net": "Jiffy, --net",
    "firecracker-file": "Firecracker, file",
    "firecracker-uffd": "Firecracker, userfaultfd",
    "firecracker-hugefile": "Firecracker, huge file",
    "firecracker-hugetlb": "Firecracker, hugetlbfs",
}
WIDTH, LEFT, BARS, PITCH, MARGIN = 860, 180, 560, 26, 12


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 15:.0f}"{more}>{words}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="20" fill="{colour}"/>'


def draw_host(kind: str, samples: Samples, top: int) -> list[str]:
    """One element for each line of the picture."""
    medians = {
        contender: {
            field: statistics.median(each[field] for each in samples["call"][contender]) / 1000
            for field in ("call", *PHASES)
        }
        for contender in NAMES
        if contender in samples["call"]
    }
    scale = BARS / max(sum(phases[phase] for phase in PHASES) for phases in medians.values())
    title = f"/bin/true in a new clone: medians in {kind}"
    lines = [text(MARGIN, top, title, ' font-weight="bold"')]
    for contender, phases in medians.items():
        x, y = float(LEFT), top + PITCH * len(lines)
        line = text(MARGIN, y, NAMES[contender])
        for phase, (_, colour) in PHASES.items():
            line += box(x, y, phases[phase] * scale, colour)
            x += phases[phase] * scale
        lines.append(line + text(x + 6, y, f"call: {phases['call']:.1f} ms"))
    return lines


def make_chart(hosts: dict[str, Samples]) -> str:
    lines: list[str] = []
    for kind, samples in hosts.items():
        if "call" in samples:
            lines += [*draw_host(kind, samples, MARGIN + PITCH * len(lines)), ""]
    x, y = MARGIN, MARGIN + PITCH * len(lines)
    for label, colour in PHASES.values():
        lines.append(box(x, y, 20, colour) + text(x + 25, y, label))
        x += 40 + round(6.4 * len(label))
    size = f'width="{WIDTH}" height="{y + PITCH + MARGIN}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *filter(None, lines), "</svg>\n"])
