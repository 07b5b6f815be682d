"""Sandboxes that stay: start, exec, cp, logs, pause, resume, ps and stop."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import MIB, ORDINARY_ID, assert_refused, fields, wait_until
from kept import Box, stop_all


@pytest.fixture(scope="module")
def box(base):
    yield Box.start(base, "--name", "box")
    stop_all(base)


def test_a_sandbox_keeps_its_files_and_background_processes_between_commands(box):
    box.output("echo kept >/file; (sleep 1; echo late; echo later >&2; : >/done) &")
    box.output("echo detached", "-d")
    result = box.call(
        "cat /file -; until [ -e /done ]; do sleep 0.2; done; exit 7", "-i", feed=b"in"
    )
    assert (result.returncode, result.stdout) == (7, b"kept\nin")
    assert sorted(box.jiffy.output("logs", "box").split()) == ["detached", "late", "later"]
    assert_refused(box.jiffy.call("exec", "-d", "box", "missing"), "cannot run 'missing'")


def test_a_name_is_unique_and_an_unknown_one_is_explained(box):
    jiffy = box.jiffy
    assert_refused(jiffy.call("start", *jiffy.source, "--name", "box"), "exists", "jiffy stop box")
    assert_refused(jiffy.call("exec", "nobody", "true"), "no sandbox 'nobody'", "jiffy ps")
    assert_refused(jiffy.call("stop", "../box"), "not a valid sandbox name")
    assert_refused(jiffy.call("cp", "here", "there"), "NAME:PATH")


def test_a_paused_sandbox_stands_still_until_it_is_resumed(box):
    def ticks():
        return sum(map(int, (monitor / "stat").read_text().split()[13:15]))

    monitor = box.monitor
    box.output("timeout 30 sh -c 'while [ ! -e /rest ]; do :; done'", "-d")
    box.jiffy.output("pause", "box")
    before = ticks()
    assert_refused(box.call("true"), "paused", "resume")
    assert box.entry["state"] == "paused"
    assert ticks() - before < 10
    box.jiffy.output("resume", "box")
    assert box.output(": >/rest; echo awake") == "awake\n"


def describe(top):
    def facts(path):
        status = path.lstat()
        contents = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        links = not path.is_dir() and status.st_nlink
        return status.st_mode, status.st_mtime_ns // 10**9, links, contents

    return {path.relative_to(top): facts(path) for path in top.rglob("*")}


def test_a_tree_goes_in_and_out_with_its_modes_times_and_links(box, folder):
    tree = folder / "with:colon"
    (tree / "a b/empty").mkdir(parents=True)
    (tree / "a b/data\n").write_bytes(os.urandom(MIB + 1))
    (tree / "script").write_text("#!/bin/sh\necho ran\n")
    (tree / "script").chmod(0o751)
    (tree / "twin").hardlink_to(tree / "a b/data\n")
    (tree / "link").symlink_to("/etc/passwd")
    for index, path in enumerate(tree.rglob("*")):
        os.utime(path, (0, 1_000_000_000 + index), follow_symlinks=False)

    box.jiffy.output("cp", "-u", "nobody", tree, "box:/new/parent/tree")
    script = "cd /new/parent/tree; ./script; stat -c '%u %h' twin; chmod u+s script"
    assert box.output(script) == "ran\n65534 2\n"
    box.jiffy.output("cp", "box:/new/parent/tree", folder)
    assert describe(folder / "tree") == describe(tree)

    refused = box.jiffy.call("cp", "--copy-limit=1M", "box:/new", folder)
    assert_refused(refused, "limit", "--copy-limit")
    assert_refused(box.jiffy.call("cp", "box:/absent", folder), "in the guest", "'/absent'")
    assert_refused(box.jiffy.call("cp", folder / "absent", "box:/"), "on the host", "absent'")


def test_run_copies_in_beforehand_and_out_afterwards_even_if_the_command_fails(base, folder):
    (folder / "input").write_text("abc")
    options = ["-w", "/work", "--copy", ".:.", "--copy-out", "gone:.", "--copy-out", "output:."]
    result = base.run("rev input >output; exit 3", *options, cwd=folder)
    assert (result.returncode, (folder / "output").read_text().strip()) == (3, "cba")
    assert b"'gone'" in result.stderr


def test_the_keeper_serves_only_its_owner_whatever_the_permissions(box):
    home = box.jiffy.home
    opened = [home, home / "sandboxes", home / "sandboxes/box", home / "sandboxes/box/socket"]
    modes = {path: path.stat().st_mode for path in opened}
    assert modes[home / "sandboxes/box"] & 0o077 == 0
    identity = (f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", "--clear-groups")
    stranger = box.jiffy.but(wrapper=("setpriv", *identity))
    try:
        for path in opened:
            path.chmod(0o777)
        assert stranger.call("exec", "box", "true").returncode == 125
        assert stranger.call("stop", "box").returncode == 125
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert box.entry["state"] == "running"


def has_ended(process):
    try:
        return "zombie" in fields(process / "status")["State"]
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_keeper_holds_nothing_of_its_callers_and_its_vm_ends_with_it(base):
    secret = {**base.environment, "TOKEN": "secret"}
    reader, writer = os.pipe()
    name = base.output("start", *base.source, env=secret, pass_fds=[writer]).strip()
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)

    doomed = Box(base, name)
    monitor = doomed.monitor
    keeper = Path("/proc", fields(monitor / "status")["PPid"])
    assert b"secret" not in (keeper / "environ").read_bytes()
    os.kill(int(keeper.name), signal.SIGKILL)
    wait_until(lambda: has_ended(monitor))
    assert_refused(doomed.call("true"), "keeper was killed", f"jiffy stop {name}")
    doomed.stop()
    assert name not in base.output("ps")


def test_a_keeper_that_is_stopped_does_not_block_ps(base):
    box = Box.start(base)
    keeper = int(fields(box.monitor / "status")["PPid"])
    os.kill(keeper, signal.SIGSTOP)
    try:
        assert box.entry["state"] == "unknown"
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert box.entry["state"] == "running"
    box.stop()


def test_an_idle_sandbox_ends_and_says_why_until_its_name_is_used_again(base):
    idle = Box.start(base, "--name", "idle", "--idle-timeout", "3s")
    process = base.start("exec", "idle", "sleep", "4", stdout=subprocess.DEVNULL)
    assert process.wait() == 0
    wait_until(lambda: idle.entry["state"] == "ended")
    assert json.loads(idle.call("true", "--json").stdout)["error"]["code"] == "limit"
    assert_refused(idle.call("true"), "idle limit")
    assert Box.start(base, "--name", "idle").entry["state"] == "running"
    idle.stop()
