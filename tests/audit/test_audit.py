"""The docs say what the audit finds, and that stays within what security.md promises."""

import os
import re
import subprocess
from pathlib import Path

import filters
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["JIFFY_BUILD"])
NEVER_WHILE_RUNNING = {
    *("open", "openat", "openat2", "creat", "open_by_handle_at", "socket", "socketpair", "connect"),
    *("clone", "clone3", "fork", "vfork", "execve", "execveat", "io_uring_setup"),
    *("mmap", "mremap", "mprotect", "pkey_mprotect", "shmat", "brk"),
}


@pytest.fixture(scope="module")
def audit():
    return subprocess.check_output([ROOT / "tests/audit/run"], text=True)


def totals(audit):
    return re.findall(r"\| total \| (\S+) \|", audit)


def test_the_core_is_small_and_every_program_is_hardened(audit):
    assert int(totals(audit)[0].replace(",", "")) <= 6000
    assert "| NO |" not in audit


def test_a_running_monitor_can_open_connect_start_and_allocate_nothing():
    threads = filters.read_filters(BUILD / "jailer/filters.c")
    del threads["setup"]
    calls = {
        kind: {name.rstrip("*") for name in filters.allowed(program)[0]}
        for kind, program in threads.items()
    }
    everything = set().union(*calls.values())
    assert len(calls["vcpu"]) < len(calls["main"]) <= len(everything) <= 20
    assert everything & NEVER_WHILE_RUNNING == set()


def test_each_check_and_test_that_security_md_names_exists():
    """In its table, a name in backticks is a file, or a function in the row's files."""
    rows = re.findall(
        r"(?m)^\|[^|]*\|([^|]*\.(?:c|py)`[^|]*)\|([^|]*)\|$",
        (ROOT / "docs/security.md").read_text(),
    )
    assert len(rows) > 20
    for checks, tests in rows:
        names = re.findall(r"`(.*?)`", checks)
        source = "".join((ROOT / name).read_text() for name in names if "/" in name)
        assert [name for name in names if "/" not in name and f"{name}(" not in source] == []
        files = re.findall(r"`(.*?)`", tests)
        assert files
        assert [name for name in files if not list((ROOT / "tests").glob(f"{name}.*"))] == []
