"""The parts of ./dev test --long, so that each can be run on its own with --part=NAME."""

from pathlib import Path

TESTS = Path(__file__).resolve().parent

# Each test file belongs to the first part that has a pattern for it.
PARTS = {
    "workloads": ["system/test_workloads.py"],
    "patience": ["system/test_patience.py", "system/test_mishaps.py"],
    "network": ["network/*", "system/test_network*"],
    "project": ["folders/*", "system/project/*"],
    "lasting": ["system/lasting/*"],
    "serve": ["system/serve/*"],
    "jail": ["system/jail/*"],
    "package": ["system/package/*"],
    "store": ["images/*", "releases/*", "system/store/*"],
    "machine": ["system/*"],
    "tools": ["*"],
}


def part_of(path):
    return next(name for name, patterns in PARTS.items() if any(map(path.match, patterns)))


def files(folder, part):
    """The test files of that part below one folder of tests/."""
    return [path for path in sorted((TESTS / folder).rglob("test_*.py")) if part_of(path) == part]
