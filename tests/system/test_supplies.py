"""What spares a clone work: huge pages, used namespaces, late helpers and a late teardown."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import fields, wait_until
from kept import Box, stop_all
from world import WEB

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


@pytest.fixture
def snapshot(jiffyvm, base):
    with jiffyvm.Snapshot("base") as opened:
        yield opened


def monitor_of(box):
    return Path("/proc", str(box.statistics().monitor_pid))


def kib(monitor, name):
    return int(fields(monitor / "smaps_rollup")[name].split()[0])


def children():
    listings = Path("/proc/self/task").glob("*/children")
    return {pid for listing in listings for pid in listing.read_text().split()}


def names_of(pids):
    return sorted(Path("/proc", pid, "comm").read_text().strip() for pid in pids)


@pytest.mark.parametrize("mode", ["auto", "mmap"])
def test_preloaded_clones_share_huge_pages_and_fork_incrementally(jiffyvm, snapshot, mode):
    assert snapshot.preload()
    with jiffyvm.Sandbox(snapshot, restore=mode) as box, jiffyvm.Sandbox(snapshot) as sibling:
        box.run("echo one >/dev/shm/file; probe check /dev/shm/data 64").check()
        assert kib(monitor_of(box), "ShmemPmdMapped") >= 2048
        assert sibling.run("cat /dev/shm/file").exit_code == 1
        with box.checkpoint() as first:
            box.run("echo two >>/dev/shm/file").check()
            assert box.statistics().pages_dirtied < 4096
            with box.checkpoint() as second, jiffyvm.Sandbox(second) as child:
                assert child.run("cat /dev/shm/file").stdout == "one\ntwo\n"
                sizes = [each.info.stored_size for each in (snapshot, first, second)]
    assert max(sizes[1] - sizes[0], sizes[2] - sizes[1]) < 16 << 20


def test_fresh_memory_gets_huge_pages_only_when_it_is_filled(jiffy):
    assert "[never]" not in HUGE_PAGES.read_text()
    box = Box.start(jiffy.but(source=("--image=probe", "--memory=256M")))
    try:
        box.output("ls -lR /etc /bin | sort | wc")
        assert kib(box.monitor, "AnonHugePages") == 0
        box.output("probe fill /dev/shm/data 64")
        assert kib(box.monitor, "AnonHugePages") >= 16 << 10
        box.fork().output("probe check /dev/shm/data 64")
    finally:
        stop_all(jiffy)


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "mmap"])
def test_what_a_typical_call_writes_densely_is_copied_into_huge_pages(jiffy, mode):
    rewrite = "dd if={} of=/dev/shm/data bs=1M count=16 conv=notrunc"
    steps = ("--setup=probe fill /dev/shm/data 16", f"--warm={rewrite.format('/dev/shm/data')}")
    clones = jiffy.create(f"dense-{mode}", "--image=probe", "--memory=128M", *steps)
    box = Box.start(clones, f"--restore={mode}")
    try:
        assert kib(box.monitor, "AnonHugePages") >= 8 << 10
        box.fork().output("probe check /dev/shm/data 16")
        for _ in range(3):
            box.output(f"probe check /dev/shm/data 16 && {rewrite.format('/dev/zero')}")
            box.reset()
    finally:
        stop_all(jiffy)


CLONES = """
import ctypes, jiffyvm
if WITHOUT_HUGE_PAGES:
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE

def start():
    box = jiffyvm.Sandbox(snapshot)
    box.run("true").check()
    print(box.statistics().monitor_pid, flush=True)
    input()
    return box

with jiffyvm.Snapshot("base") as snapshot:
    print(snapshot.preload(), flush=True)
    start().close()
    first, second = start(), start()
    first.stop()
    third = start()
"""


@pytest.mark.parametrize("as_root", [True, False], ids=["root", "ordinary user"])
def test_a_network_namespace_passes_on_only_from_a_monitor_that_has_gone(base, folder, as_root):
    """The ordinary user has no huge pages either, and does without."""
    clones = base.sharing_snapshot(folder / "home")
    clones = clones if as_root else clones.as_ordinary_user(userfaultfd=False)
    script = CLONES.replace("WITHOUT_HUGE_PAGES", str(not as_root))
    command = [*clones.wrapper, sys.executable, "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    seen = []
    with subprocess.Popen(command, env=clones.environment, **pipes) as caller:
        assert caller.stdout.readline() == f"{as_root}\n"
        for line in caller.stdout:
            monitor = Path("/proc", line.strip())
            status = fields(monitor / "status")
            assert (int(status["PPid"]), int(status["CapPrm"], 16)) == (caller.pid, 0)
            assert (monitor / "net/dev").read_text().count(":") == 1
            seen.append({name: (monitor / "ns" / name).readlink() for name in ("net", "user")})
            print(file=caller.stdin, flush=True)
    assert caller.returncode == 0
    _, first, second, third = seen
    assert Path("/proc/self/ns/net").readlink() not in {each["net"] for each in seen}
    assert first["net"] == third["net"] != second["net"]
    assert third["user"] != second["user"]


def test_the_helpers_start_with_the_first_frame(jiffyvm, snapshot, world):
    jiffyvm.Sandbox(snapshot, net=True).stop()
    before = children()
    with jiffyvm.Sandbox(snapshot, net=True) as box:
        box.run("ip route | grep -q default").check()
        assert names_of(children() - before) == ["jiffy-vmm"]
        assert box.run(f"wget -qO- {WEB}/hello").stdout == "hello\n"
        assert names_of(children() - before) == ["jiffy-gateway", "jiffy-stack", "jiffy-vmm"]
        assert json.loads((box.log("network")).splitlines()[0])["event"] == "connect"
    wait_until(lambda: children() == before)


def test_helpers_that_fail_to_start_late_end_the_sandbox_and_say_why(
    jiffyvm, snapshot, world, base, monkeypatch
):
    jiffyvm.Sandbox(snapshot, net=True).stop()
    broken = base.with_helpers("no-stack", {"jiffy-stack": "/bin/false"})
    monkeypatch.setenv("JIFFY_LIBEXEC", str(broken.helpers))
    box = jiffyvm.Sandbox(snapshot, net=True)
    with box, pytest.raises(jiffyvm.NetworkError, match=r"did not start.*jiffy-stack"):
        box.run(f"wget -qO- {WEB}/hello")


def test_no_monitor_is_left_once_the_snapshot_is_closed(jiffyvm, base):
    before = children()
    with jiffyvm.Snapshot("base") as snapshot:
        for box in [jiffyvm.Sandbox(snapshot) for _ in range(4)]:
            box.close()
    assert children() == before
