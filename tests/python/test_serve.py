"""The parts of the server that need no VM: its flags, its keys, and its bound on networks."""

import subprocess
import sys
from pathlib import Path

import pytest
from jiffyvm.serve._fields import Fields
from jiffyvm.serve._network import choose_rules
from jiffyvm.serve._refusals import Refusal

KEY = "e2b_" + "ab" * 20


def only(bound, *hosts):
    return choose_rules(bound, Fields({"denyOut": ["0.0.0.0/0"], "allowOut": list(hosts)}), True)


def test_a_clients_rules_are_narrowed_to_the_operators():
    assert only(["*"], "PyPI.org", "*.github.com") == ["pypi.org", "*.github.com"]
    assert only(["*.a.test:443", "b.test"], "x.a.test", "b.test") == ["x.a.test:443", "b.test"]
    assert (
        only(["10.0.0.0/8:80"], "10.0.0.0/8")
        == only(["10.0.0.0/8:80"], "0.0.0.0/0")
        == ["10.0.0.0/8:80"]
    )
    assert choose_rules(["*"], Fields({}), True) == ["*"]
    assert choose_rules(["*"], Fields({}), False) == only(["*"]) == []


@pytest.mark.parametrize(
    ("bound", "host"),
    [
        *(
            (["*"], host)
            for host in ("localhost", "localhost:22", "127.0.0.1", "10.0.0.0/8", "127.1")
        ),
        *(
            (["*"], host)
            for host in ("169.254.169.254", "168.63.129.16", "host.jiffy.internal", "a.test:22")
        ),
        (["169.254.0.0/16"], "169.254.169.254"),
        (["*.a.test"], "nota.test"),
        (["a.test"], "*.a.test"),
        ([], "a.test"),
    ],
)
def test_a_rule_that_would_open_more_is_refused(bound, host):
    with pytest.raises(Refusal, match="operator"):
        only(bound, host)


@pytest.mark.parametrize(
    ("keys", "flags", "phrase"),
    [
        (b"", [], "has no key"),
        (b"# one\n" + KEY.encode(), [], "keys:2: a line is a name and a key"),
        (b"a e2b_short", [], "keys:1"),
        (f"a {KEY}\nb {KEY}".encode(), [], "keys:2: this key has another name"),
        (f"a {KEY}".encode("utf-16"), [], "UTF-8"),
        (f"a {KEY}".encode(), ["--template=absent"], "no snapshot or image 'absent'"),
        (f"a {KEY}".encode(), ["--allow=https://a.test/"], "a.test"),
        (f"a {KEY}".encode(), ["--certificate=/absent"], "cannot use the certificate"),
    ],
)
def test_a_wrong_setting_gets_one_line(tmp_path, keys, flags, phrase):
    (tmp_path / "keys").write_bytes(keys)
    command = [
        Path(sys.executable).with_name("jiffy-serve"),
        "--keys=keys",
        "--listen=127.0.0.1:0",
        *flags,
    ]
    ran = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={"JIFFY_HOME": "home"},
        timeout=60,
    )
    (line,) = ran.stderr.splitlines()
    assert ran.returncode == 125 and phrase in line and KEY not in line
