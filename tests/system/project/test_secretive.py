"""Secrets in real guests, for an ordinary user."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import assert_refused, finish
from kept import Box
from project import helper_of, make_tree
from secret_server import PLACEHOLDER, PORT, VALUE

pytestmark = pytest.mark.second_lane

SECRET = f"--secret=TOKEN@good.test:{PORT}"


def fetch(name="good.test"):
    return f'wget -qO- --header "Key: $TOKEN" https://{name}:{PORT}/echo'


def test_only_its_own_host_gets_the_value(large, server):
    printed = large.run_output(f"{fetch()}; {fetch('evil.test')}", SECRET, "--allow=evil.test")
    assert server.keys == [VALUE, PLACEHOLDER]
    assert "*" * len(VALUE) in printed and VALUE not in printed


@pytest.mark.long
def test_the_value_is_in_no_memory_disk_export_log_or_command_line(small, server, folder):
    box = Box.start(small, SECRET)
    box.output(f"{fetch()} >/answer; env >/variables; sync")
    assert server.keys == [VALUE]
    log = small.output("logs", "--net", box.name)
    assert all(word in log for word in ("GET", "/echo", "TOKEN"))
    box.checkpoint("secretive")
    export = make_tree(folder / "exports") / "export"
    small.output("snapshot", "export", "secretive", export)

    everything = subprocess.check_output(["zstd", "-dc", export])
    assert PLACEHOLDER.encode() in everything and b"*" * len(VALUE) in everything
    assert VALUE.encode() not in everything
    assert VALUE not in log + small.output("ps", "--json")
    searched = [small.home / "snapshots/secretive", small.home / "sandboxes"]
    assert subprocess.call(["grep", "-rqF", "--devices=skip", VALUE, *searched]) == 1
    helpers = [helper_of(box, f"jiffy-{name}") for name in ("vmm", "stack", "gateway", "proxy")]
    keeper = Path("/proc", (box.monitor / "stat").read_text().split()[3])
    for process in (keeper, *helpers):
        assert VALUE.encode() not in (process / "cmdline").read_bytes()
    for process in helpers:
        assert VALUE.encode() not in (process / "environ").read_bytes()


@pytest.mark.long
def test_a_reset_keeps_a_secret_and_a_fork_gets_it_only_by_name(small, server):
    box = Box.start(small, SECRET)
    box.reset()
    box.output(fetch())
    Box(small, small.output("fork", box.name, SECRET).strip()).output(fetch())
    box.fork().call(fetch())
    assert server.keys[:2] == [VALUE] * 2 and VALUE not in server.keys[2:]


@pytest.mark.long
def test_a_set_up_can_use_a_secret_that_its_snapshot_then_lacks(ordinary, server):
    options = ("--image=probe", "--memory=192M", SECRET, "--setup", fetch())
    made = ordinary.create("signed-in", *options)
    assert server.keys == [VALUE]
    assert made.run_output("echo $TOKEN $SSL_CERT_FILE; ls /etc/jiffy | grep pem; true") == "\n"


@pytest.mark.long
def test_the_end_of_the_proxy_ends_the_sandbox(small, server):
    box = Box.start(small, SECRET)
    process = small.start("exec", box.name, "--", "sh", "-c", "echo ready; sleep 1000")
    assert process.stdout.readline() == b"ready\n"
    os.kill(int(helper_of(box, "jiffy-proxy").name), signal.SIGKILL)
    assert_refused(finish(process), "jiffy-proxy was killed by signal 9")


@pytest.mark.long
def test_cutting_the_network_ends_a_secret_for_good(small, server):
    box = Box.start(small, SECRET)
    box.output(fetch())
    small.output("update", box.name, "--no-net")
    small.output("update", box.name, "--allow=good.test")
    box.output(fetch())
    box.reset()
    box.output(fetch())
    assert server.keys[0] == VALUE and VALUE not in server.keys[1:]
