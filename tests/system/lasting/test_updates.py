"""Changes to a running sandbox, and what an operator sees of all VMs."""

import math
import os
import socket

import pytest
from harness import PATIENCE, assert_refused, wait_until
from kept import Box


def test_the_allow_list_widens_and_narrows_and_that_ends_a_download(base, world):
    box = Box.start(base)
    base.output("update", box.name, "--allow=good.test", "--allow=evil.test")
    box.output(
        "(wget -qO /got evil.test/stalled/2000000; echo $? >/status) >/dev/null 2>&1 &"
        "until [ -s /got ]; do sleep 0.1; done"
    )
    base.output("update", box.name, "--allow=good.test")
    script = "until [ -s /status ]; do sleep 0.1; done; cat /status; wget -qO- good.test/hello"
    assert box.output(f"{script}; ! wget -q evil.test/hello") == "1\nhello\n"
    (usage,) = base.json("stats", box.name)
    assert usage["network_received"] > usage["network_sent"] > 0
    base.output("update", box.name, "--no-net")
    box.reset()
    assert box.call("wget -q good.test/hello").returncode == 1
    assert_refused(base.call("update", box.name, "--allow=not a rule"), "not a rule")


def test_a_port_is_published_and_withdrawn(jiffyvm, base):
    with jiffyvm.Sandbox("base") as box:
        box.run("httpd -p 127.0.0.1:80 -h /etc").check()
        box.update(publish=80)
        (port,) = box.statistics().ports
        with socket.create_connection((port.address, port.host), PATIENCE) as connection:
            connection.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
            assert connection.makefile("rb").read().endswith(b"jiffy\n")
        box.update(unpublish=80)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((port.address, port.host), PATIENCE)


def test_a_lifetime_is_lifted_and_shortened(jiffyvm, base):
    with jiffyvm.Sandbox("base", lifetime=1000) as box:
        assert 0 < box.statistics().lifetime_left <= 1000
        box.update(lifetime=math.inf)
        assert box.statistics().lifetime_left is None
        with pytest.raises(jiffyvm.InvalidError, match="kept"):
            box.update(on_idle="hibernate")
        box.update(lifetime=0.5)
        with pytest.raises(jiffyvm.LimitError, match="lifetime"):
            box.run("sleep 999")


def test_every_vm_is_listed_with_its_labels_and_its_owner(jiffyvm, base):
    kept = Box.start(base, "-l", "job=7")
    running = base.run_until_ready("echo ready; sleep 999", "-l", "job=8")
    with jiffyvm.Pool("base", 1, labels={"job": "9"}):
        rows = base.json("ps", "--all", "--filter=label=job")
        seen = {row["labels"]["job"]: (row["kind"], row["owner"]["pid"]) for row in rows}
        assert (seen["8"], seen["9"]) == (("plain", running.pid), ("pooled", os.getpid()))
        assert seen["7"][0] == "kept" and len(base.json("ps")) == 1
    before = base.json("stats", kept.name)[0]
    kept.output("probe fill /dev/shm/more 8; head -c 4m /dev/urandom >/file; sync")
    (after,) = (vm for vm in jiffyvm.vms() if vm.id == kept.name)
    assert after.cpu_us > before["cpu_us"] and after.disk_used >= 4 << 20
    assert after.memory_used >= before["memory_used"] + (8 << 20)
    running.kill()
    base.output("update", kept.name, "-l", "job=")
    wait_until(lambda: not base.json("ps", "--all", "--filter=label=job"))


@pytest.mark.long
def test_a_disk_becomes_an_image_and_a_snapshot_comes_from_a_snapshot(base):
    box = Box.start(base)
    box.output("echo saved >/file; echo lost >/dev/shm/file")
    base.output("image", "commit", box.name, "committed")
    assert box.output("cat /dev/shm/file") == "lost\n"
    fresh = base.but(source=("--image=committed", "--memory=128M"))
    assert fresh.run_output("cat /file; ls /dev/shm") == "saved\n"

    further = base.create("further", "--snapshot=base", "--setup=echo more >/dev/shm/more")
    assert (
        further.run_output("probe check /dev/shm/data 64 >/dev/null; cat /dev/shm/more") == "more\n"
    )
