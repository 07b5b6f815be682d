"""Sandboxes that are only files for a while."""

import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import PATIENCE, assert_refused, wait_until
from kept import Box

# A server on the guest's loopback, whose count is in a shell's variable and nowhere else.
COUNTER = (
    "mkfifo /count; mkdir -p /www/cgi-bin;"
    "printf '#!/bin/sh\\necho; head -n1 /count' >/www/cgi-bin/n;"
    "chmod +x /www/cgi-bin/n; httpd -p 127.0.0.1:80 -h /www;"
    "(n=0; while :; do n=$((n + 1)); echo $n >/count; sleep 0.2; done) >/dev/null 2>&1 &"
)


def count(box):
    return int(box.output("head -n1 /count"))


def count_by_http(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(b"GET /cgi-bin/n HTTP/1.0\r\n\r\n")
        with connection.makefile("rb") as answer:
            return int(answer.read().split()[-1])


def holders(box):
    """The monitor and its keeper."""
    monitor = box.monitor
    return [monitor, Path("/proc", (monitor / "stat").read_text().split()[3])]


def has_gone(process):
    try:
        return (process / "stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_it_leaves_no_process_and_any_use_wakes_it_as_it_was(base):
    box = Box.start(base, "--label=team=a", "--default-env=KEPT=yes", "--lifetime=1h")
    box.output(f"echo disk >/file; {COUNTER}")
    number = json.loads(box.output("echo before; sleep 999", "-d", "--json"))["process_id"]
    before, processes = count(box), holders(box)
    base.output("hibernate", box.name)
    wait_until(lambda: all(map(has_gone, processes)))
    entry = box.entry
    assert (entry["state"], entry["labels"], entry["owner"]) == ("hibernated", {"team": "a"}, None)
    assert 0 < entry["lifetime_left_ms"] == box.entry["lifetime_left_ms"] < 3_600_000
    (usage,) = base.json("stats", box.name)
    assert usage["memory_used"] == 0 < usage["disk_used"] < 32 << 20

    assert count(box) == before + 1
    assert box.output('cat /file; echo "$KEPT"') == "disk\nyes\n"
    assert [each["id"] for each in base.json("top", box.name) if each["running"]] == [number]
    assert (box.entry["state"], box.entry["labels"]) == ("running", {"team": "a"})


def test_one_that_went_idle_is_woken_by_an_http_request(base):
    box = Box.start(base, "-p", "80", "--on-idle=hibernate")
    box.output(COUNTER)
    port = box.entry["network"]["ports"][0]["host_port"]
    first, monitor = count_by_http(port), box.monitor
    base.output("update", box.name, "--idle-timeout=1s")
    for later in 1, 2, 3:
        wait_until(lambda: box.entry["state"] == "hibernated" and has_gone(monitor))
        assert count_by_http(port) == first + later


@pytest.mark.long
def test_waking_again_and_again_forking_and_resetting(jiffyvm, base):
    with jiffyvm.Sandbox("base", name="sleeper") as box:
        drawn = set()
        for round_ in range(20):
            box.files.append("/rounds", f"{round_} ")
            drawn.add(box.run("head -c 16 /dev/urandom").stdout_bytes)
            box.hibernate()
            assert box.statistics().hibernated
        assert len(drawn) == 20
        with box.fork("twin") as twin:
            assert twin.files.read("/rounds").split() == [str(n) for n in range(20)]
        box.run("probe check /dev/shm/data 64").check()
        box.hibernate()
        box.reset()
        assert not box.files.exists("/rounds")
    assert jiffyvm.Sandbox.attach("twin").files.exists("/rounds")
    with jiffyvm.Sandbox("base") as plain, pytest.raises(jiffyvm.InvalidError, match="kept"):
        plain.hibernate()


@pytest.mark.long
def test_it_outlasts_its_snapshot_and_a_prune(base):
    source = Box.start(base).checkpoint("short-lived")
    box = Box.start(source)
    box.output("echo here >/file")
    base.output("hibernate", box.name)
    base.output("snapshot", "rm", "short-lived")
    base.output("prune")
    assert box.output("cat /file") == "here\n"
    base.output("hibernate", box.name)
    box.stop()
    assert not (base.home / "sandboxes" / box.name).exists()


@pytest.mark.long
def test_its_volume_stays_its_own(base):
    base.output("volume", "create", "slept-on", "--size=32M")
    box = Box.start(base, "-v", "slept-on:/v")
    box.output("echo one >/v/file")
    base.output("hibernate", box.name)
    assert_refused(base.run("true", "-v", "slept-on:/v"), "slept-on", box.name)
    assert_refused(base.call("volume", "rm", "slept-on"), "slept-on")
    box.output("echo two >>/v/file")
    base.output("hibernate", box.name)
    box.stop()
    assert base.run_output("cat /v/file", "-v", "slept-on:/v") == "one\ntwo\n"
    base.output("volume", "rm", "slept-on")


@pytest.mark.long
def test_a_secret_is_not_stored_and_must_be_given_again(base):
    secret, value = "--secret=TOKEN@example.test", "a-value-that-no-file-may-hold"
    knowing = {"env": base.environment | {"TOKEN": value}}
    box = Box(base, base.output("start", *base.source, secret, **knowing).strip())
    base.output("hibernate", box.name)
    assert subprocess.call(["grep", "-rqF", "--devices=skip", value, base.home / "sandboxes"]) == 1
    assert_refused(box.call("true"), "TOKEN", "--secret")
    base.output("resume", secret, box.name, **knowing)
    assert "placeholder" in box.output("echo $TOKEN")


@pytest.mark.long
@pytest.mark.time_limit(900)
def test_a_kill_at_any_moment_leaves_it_whole_on_the_disk_or_running(base):
    box, moments = Box.start(base), random.Random(1)
    box.output(COUNTER)
    began = time.monotonic()
    base.output("hibernate", box.name)
    span, last = time.monotonic() - began, 0
    for round_ in range(16):
        now = count(box)
        assert now > last
        last = now
        asking = base.start("hibernate", box.name)
        time.sleep(moments.uniform(0, span))
        asking.kill()
        if round_ % 2:  # and the command that wakes it
            base.output("hibernate", box.name)
            waking = base.start("resume", box.name)
            time.sleep(moments.uniform(0, span / 4))
            waking.kill()
    assert count(box) > last


@pytest.mark.long
def test_a_shutdown_of_the_host_hibernates_one_that_would_when_idle(base):
    box = Box.start(base, "--on-idle=hibernate")
    box.output("echo here >/dev/shm/file")
    processes = holders(box)
    os.kill(int(processes[1].name), signal.SIGTERM)
    wait_until(lambda: all(map(has_gone, processes)))
    assert box.output("cat /dev/shm/file") == "here\n"


@pytest.mark.long
def test_on_a_full_disk_it_goes_on_running(base, small_disk):
    home = small_disk.parent / "home"
    cramped = base.sharing_snapshot(home)
    (home / "sandboxes").symlink_to(small_disk)
    box = Box.start(cramped)
    box.output("probe fill /more 24")
    assert_refused(cramped.call("hibernate", box.name), "space")
    box.output("probe check /more 24")
    cramped.output("update", box.name, "--on-idle=hibernate")
    os.kill(int(holders(box)[1].name), signal.SIGTERM)
    wait_until(lambda: box.entry["state"] == "ended")
    assert_refused(box.call("true"), "could not hibernate", "space")
