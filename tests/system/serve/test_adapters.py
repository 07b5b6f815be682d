"""The conformance suites of Inspect AI and deepagents. Each runs in a child, with its plugins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.long, pytest.mark.time_limit(3000)]

INSPECT = Path(__file__).with_name("suite_inspect.py")
DEEPAGENTS = Path(__file__).with_name("suite_deepagents.py")


def passes(operator, folder, *arguments):
    plugin = (
        "-p",
        "pytest_asyncio.plugin",
        "-o",
        "asyncio_mode=auto",
        "-o",
        "addopts=-p no:cacheprovider",
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--noconftest",
        *plugin,
        *arguments,
    ]
    environment = operator.environment | {
        "XDG_DATA_HOME": str(folder),
        "XDG_CACHE_HOME": str(folder),
    }
    ran = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
    assert ran.returncode == os.EX_OK, ran.stdout + ran.stderr
    return ran.stdout.splitlines()[-1].partition(" in ")[0].partition(", ")


def test_inspects_self_check_and_an_evaluation(operator, folder):
    count, _, rest = passes(operator, folder, INSPECT)
    assert count == "51 passed" and "skipped" not in rest


def test_the_suite_of_deepagents(operator, folder):
    count, _, rest = passes(operator, folder, DEEPAGENTS)
    assert count == "86 passed" and "skipped" not in rest
