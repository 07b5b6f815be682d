"""What the package and jiffy-mcp make of their arguments, before any VM starts."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import jiffyvm
import pytest
from jiffyvm import InvalidError
from jiffyvm._library import ffi, lib, text, texts
from jiffyvm.errors import BY_CODE
from jiffyvm.options import clone_struct, command_struct


@pytest.mark.parametrize(
    ("options", "kind", "phrase"),
    [
        ({"memroy": "1G"}, TypeError, "did you mean 'memory'"),
        ({"memory": "lots"}, InvalidError, "such as '512M'"),
        ({"memory": 1.5}, TypeError, "memory"),
        ({"memory": "9999999999T"}, InvalidError, "memory"),
        ({"cpus": 0}, InvalidError, "cpus"),
        ({"cpus": 2**32 + 1}, InvalidError, "cpus"),
        ({"cpus": True}, TypeError, "cpus"),
        ({"lifetime": float("nan")}, InvalidError, "lifetime"),
        ({"lifetime": "5s"}, TypeError, "lifetime"),
        ({"cpu_limit": 1e8}, InvalidError, "cpu_limit"),
        ({"allow": ["a.test\0.evil.test"]}, InvalidError, "NUL"),
        ({"allow": True}, TypeError, "allow"),
        ({"net": "a.test"}, TypeError, "allow"),
        ({"net_rate": "1M"}, InvalidError, "needs a network"),
        ({"unsafe_without": "all"}, InvalidError, "seccomp"),
        ({"restore": "fast"}, InvalidError, "mmap"),
        ({"modules": ["os; evil()"]}, InvalidError, "no module"),
    ],
)
@pytest.mark.parametrize("maker", [jiffyvm.Sandbox, jiffyvm.Pool])
def test_a_wrong_option_is_refused(maker, options, kind, phrase):
    with pytest.raises(kind, match=phrase):
        maker("absent", **options)


@pytest.mark.parametrize(
    ("command", "options", "kind"),
    [
        (b"ls", {}, TypeError),
        (["sleep", 1], {}, TypeError),
        ("a\0b", {}, InvalidError),
        ("\ud800", {}, InvalidError),
        ("ls", {"env": {"A=B": "c"}}, InvalidError),
        ("ls", {"env": {"A": 1}}, TypeError),
        ("ls", {"shell": True}, TypeError),
    ],
)
def test_a_wrong_command_is_refused(command, options, kind):
    with pytest.raises(kind):
        command_struct(command, None, options)


@pytest.mark.parametrize(
    ("options", "rules"),
    [
        ({}, None),
        ({"allow": []}, None),
        ({"allow": [], "net": True}, None),
        ({"allow": "a.test"}, ["a.test"]),
        ({"allow": ["a.test"], "net": True}, ["a.test"]),
        ({"net": True}, ["*"]),
    ],
)
def test_the_narrower_network_policy_wins(options, rules):
    struct = clone_struct(options)
    assert (texts(struct.fields.network.allow) if struct.fields.network else None) == rules


def test_units():
    options = {"disk_quota": "1.5 GiB", "lifetime": 0.0001, "publish": 80, "net_rate": "8Mbit/s"}
    struct = clone_struct(options)
    assert (struct.fields.disk_quota, struct.fields.lifetime_ms) == (3 << 29, 1)
    assert (struct.fields.network.rate, texts(struct.fields.network.publish)) == (10**6, ["80"])


def test_each_error_code_has_its_exception():
    codes = set(ffi.typeof("jiffy_code").elements) - {lib.JIFFY_OK}
    kinds = {BY_CODE[text(lib.jiffy_code_name(code))] for code in codes}
    assert len(kinds) == len(codes) and {kind.__name__ for kind in kinds} < set(jiffyvm.__all__)


@pytest.mark.parametrize("name", ["Sandbox", "Pool", "Snapshot", "Process", "Files"])
def test_blocking_and_async_classes_take_the_same_arguments(name):
    def methods(kind):
        members = inspect.getmembers(kind, callable)
        return {n: list(inspect.signature(m).parameters) for n, m in members if n[0] != "_"}

    assert methods(getattr(jiffyvm, name)) == methods(getattr(jiffyvm, f"Async{name}")) != {}


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [("--timeout=0", "--timeout"), ("--workspaces=-1", "--workspaces"), ("--memory=x", "512M")],
)
def test_the_server_refuses_a_wrong_flag_in_one_line(flag, phrase):
    program = Path(sys.executable).with_name("jiffy-mcp")
    result = subprocess.run([program, flag], capture_output=True, text=True, input="")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert phrase in result.stderr


def test_the_hosts_facts_need_no_vm():
    facts = jiffyvm.host_facts()
    assert facts["kernel"] == os.uname().release
