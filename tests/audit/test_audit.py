"""What the audit finds stays within what security.md promises."""

import os
import re
import socket
import subprocess
from pathlib import Path

import filters
import pytest
import sizes

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["JIFFY_BUILD"])
PURE = (
    r"(__)?(mem|str|snprintf|fnmatch|qsort|calloc|malloc|free|stack_chk_fail)\w*|_GLOBAL\w*"
    r"|buffer_append\w*|channel_payload|error_set|error_blame|error_memory|text_escape|tree_name_is_plain"
)
NEVER_WHILE_RUNNING = {
    *("open", "openat", "openat2", "creat", "open_by_handle_at", "socket", "socketpair", "connect"),
    *("clone", "clone3", "fork", "vfork", "execve", "execveat", "io_uring_setup"),
    *("mmap", "mremap", "mprotect", "pkey_mprotect", "shmat", "brk"),
}


@pytest.fixture(scope="module")
def audit():
    return subprocess.check_output([ROOT / "tests/audit/run"], text=True)


def test_the_core_is_small_and_every_program_is_hardened(audit):
    assert sum(sizes.core(sizes.count_files()).values()) <= 5800
    assert "| NO |" not in audit


def test_each_file_outside_a_jail_that_says_it_reads_hostile_bytes_is_counted():
    says_so = {
        str(path)
        for path in sizes.unjailed(sizes.count_files())
        if re.search(r"(?i)reads[\s*]+(guest-controlled|clients')", (ROOT / path).read_text())
        and not path.is_relative_to(sizes.UNTRUSTED)
    }
    only_when_jailed = {
        "common/wire/name.c",
        "common/wire/files/tree_fill.c",
        "common/wire/files/guard.c",
    }
    assert says_so - only_when_jailed == {*sizes.OTHER_PARSERS, *sizes.SERVER_PARSERS}
    library = subprocess.check_output(["nm", BUILD / "host/library/libjiffy-internal.a"], text=True)
    assert "tree_receive" in library.split()
    assert "tree_fill" not in library.split()


def test_the_parsers_in_the_library_are_pure():
    """They call nothing that has an effect, and keep nothing between calls."""
    objects = list(BUILD.glob("host/library/libjiffy-internal.a.p/untrusted_*.o"))
    assert len(objects) >= len(list(ROOT.glob(f"{sizes.UNTRUSTED}/*.c")))
    symbols = re.findall(r"(?m) (\w) (\S+)$", subprocess.check_output(["nm", *objects], text=True))
    assert [name for kind, name in symbols if kind in "bB"] == []
    called = {name for kind, name in symbols if kind == "U"}
    called -= {name for kind, name in symbols if kind == "T"}
    assert [name for name in called if not re.fullmatch(PURE, name)] == []


def test_the_gateway_gets_only_plain_tcp_and_udp_and_the_options_that_it_needs():
    program = filters.read_filters(BUILD / "host/helpers/gateway-filters.c")["setup"]
    numbers = {name: number for number, name in filters.call_names().items()}
    assert filters.allowed_ways(program, numbers["socket"]) == {
        frozenset({family, kind, 0})
        for family in (socket.AF_INET, socket.AF_INET6)
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    }
    options = filters.allowed_ways(program, numbers["setsockopt"])
    assert frozenset({socket.IPPROTO_TCP, socket.TCP_SYNCNT}) in options
    assert len(options) <= 8
    assert all(len(demanded) == 2 for demanded in options)


def test_a_running_monitor_can_open_connect_start_and_allocate_nothing():
    threads = filters.read_filters(BUILD / "jailer/filters.c")
    del threads["setup"]
    calls = {
        kind: {name.rstrip("*") for name in filters.allowed(program)[0]}
        for kind, program in threads.items()
    }
    everything = set().union(*calls.values())
    assert len(calls["vcpu"]) < len(calls["main"]) <= len(everything) <= 19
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


def test_every_jailed_program_may_be_started_where_apparmor_restricts_namespaces():
    programs = {"vmm"} | {path.parent.name for path in ROOT.glob("host/helpers/*/main.c")}
    starter = re.search(r"jiffy-@\((.*)\)", (ROOT / "host/spawn/main.c").read_text())
    profile = re.search(r"jiffy-{(.*)}", (ROOT / "sdk/confinement/spawn.apparmor").read_text())
    assert set(starter[1].split("|")) == set(profile[1].split(",")) == programs
