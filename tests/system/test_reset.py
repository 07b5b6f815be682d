"""A reset leaves nothing of one call for the next. tests/bare has the registers."""

import itertools
import socket

import pytest
from harness import MIB, PATIENCE, assert_refused, finish
from kept import Box, stop_all
from world import ECHO_PORT, WEB

# Leaves a mark in memory, on the disk, in a process, in the kernel's settings and in both logs.
MARK = """
echo mark >/dev/shm/mark; echo mark >/mark; echo mark >>/uptime; sync
echo mark | dd of=/dev/shm/data bs=4096 seek=3000 conv=notrunc 2>&-
hostname mark; echo '<0>mark' >/dev/kmsg; (echo mark; sleep 999) &
"""
LOOK = """
ls /dev/shm/mark /mark 2>&-; grep mark /uptime; pidof sleep; hostname; dmesg | grep -c '] mark'
echo 3 >/proc/sys/vm/drop_caches; ls /mark 2>&-; true
"""
UNMARKED = "jiffy\n0\n"


@pytest.fixture(autouse=True)
def stop_sandboxes(jiffy):
    yield
    stop_all(jiffy)


def holds(monitor, word):
    """Whether it is anywhere in the monitor's own copies of its guest's memory."""
    guest = (monitor / "smaps").read_text().split("VmFlags:")
    ranges = [
        [int(end, 16) for end in before.splitlines()[1].split()[0].split("-")]
        for before, after in itertools.pairwise(guest[1:])
        if "dd" in after.splitlines()[0].split() and " rw-p " in before
    ]
    with (monitor / "mem").open("rb", 0) as memory, (monitor / "pagemap").open("rb", 0) as pagemap:
        for start, end in ranges:
            pagemap.seek(start // 4096 * 8)
            for index, flags in enumerate(pagemap.read((end - start) // 4096 * 8)[7::8]):
                if flags & 0xA0 == 0x80:  # present, and not a file's
                    memory.seek(start + index * 4096)
                    if word in memory.read(4096):
                        return True
    return False


@pytest.mark.parametrize("mode", ["auto", "mmap", pytest.param("uffd", marks=pytest.mark.long)])
def test_memory_disk_processes_and_logs_go_back_and_no_random_value_repeats(base, mode):
    box = Box.start(base, f"--restore={mode}")
    monitor, drawn = box.monitor, []
    for turn in range(3):  # the first reset gives all memory up, and the others copy pages back
        drawn.append(box.output("probe report").split())
        word = f"secret-of-call-{turn}"
        box.output(f"echo {word} >/dev/shm/word; {MARK}")
        assert holds(monitor, word.encode())
        box.reset()
        assert not holds(monitor, word.encode())
        assert box.entry["disk_written"] == 0
        assert base.output("logs", box.name) == ""
        assert "mark" not in base.output("logs", "--console", box.name)
        assert box.output(LOOK) == UNMARKED
    box.output("probe check /dev/shm/data 64")
    assert box.monitor == monitor
    assert [len(set(column)) for column in zip(*drawn, strict=True)] == [3] * 6


def test_it_goes_back_past_checkpoints_and_pauses_and_can_be_forked_afterwards(base):
    box = Box.start(base)
    box.reset()
    box.output(MARK)
    marked = box.fork()
    base.output("pause", box.name)
    box.reset()
    box.output("echo later >/later")
    child = box.fork()
    assert child.output(f"cat /later; {LOOK}") == f"later\n{UNMARKED}"

    # A fork starts from its parent's state at the time, so that is what it goes back to.
    marked.output("rm /mark /dev/shm/mark; killall sleep")
    marked.reset()
    assert marked.output("cat /mark /dev/shm/mark; pidof sleep >/dev/null") == "mark\nmark\n"


def test_a_command_under_way_is_told_of_the_reset(base):
    box = Box.start(base)
    waiting = base.start("exec", box.name, "--", "sh", "-c", "echo ready >&2; sleep 999")
    assert waiting.stderr.readline() == b"ready\n"
    box.reset()
    assert_refused(finish(waiting), "was reset")


def test_volumes_are_written_out_and_mounted_again(base):
    base.output("volume", "create", "lasting", "--size=16M")
    box = Box.start(base, "-v", "lasting:/work")
    for line in ("one", "two"):
        box.output(f"echo {line} >>/work/file")
        box.reset()
    box.output("echo three >>/work/file")
    box.stop()
    assert base.run_output("cat /work/file", "-v", "lasting:/work:ro") == "one\ntwo\nthree\n"
    base.output("volume", "rm", "lasting")


def test_connections_are_cut_and_the_network_and_its_ports_stay(base, world):
    box = Box.start(base, "--net", "-p", "80")
    (port,) = (each["host_port"] for each in box.entry["network"]["ports"])
    serve = (
        "nc -ll -p 80 -e cat >/dev/null 2>&1 & until netstat -ltn | grep -q :80; do sleep 0.1; done"
    )
    for _ in range(2):
        box.output(serve)
        assert box.output(f"echo out | nc {WEB} {ECHO_PORT}") == "out\n"
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(b"in")
            assert connection.recv(2) == b"in"
            box.reset()
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
        assert base.output("logs", "--net", box.name) == ""
        # The agent listens on port 1, to pass connections on to the guest's loopback.
        assert box.output("netstat -atn | grep ^tcp | grep -vc ':1 '; true") == "0\n"


def test_a_monitor_can_set_state_only_once_its_caller_has_asked_for_a_reset(base):
    clones = base.with_monitor("keyless-state")
    refused, trusted = Box.start(clones), Box.start(clones)
    trusted.reset()
    states = {entry["name"]: entry for entry in clones.json("ps")}
    assert states[trusted.name]["state"] == "running"
    assert_refused(refused.call("true"), "forbidden system call")


def test_python_resets_a_sandbox(jiffyvm, base):
    with jiffyvm.Sandbox("base") as box:
        box.run(MARK).check()
        box.reset()
        assert box.run(LOOK).stdout == UNMARKED


def test_a_pool_reuses_each_monitor_so_many_times_and_only_if_asked(jiffyvm, base):
    def monitors_of(calls, **options):
        served = []
        with jiffyvm.Pool("base", 1, max_vms=1, **options) as pool:
            for _ in range(calls):
                with pool.take() as box:
                    served.append(box.statistics().monitor_pid)
                    assert box.run("ls /dev/shm/mark 2>&-; touch /dev/shm/mark").stdout == ""
        return [served.count(each) for each in dict.fromkeys(served)]

    assert monitors_of(2) == [1, 1]
    assert monitors_of(7, reuse=3) == [3, 3, 1]


def test_a_pool_replaces_a_monitor_whose_guest_has_died(jiffyvm, base):
    with jiffyvm.Pool("base", 1, max_vms=1, reuse=9) as pool:
        with pytest.raises(jiffyvm.GuestError):
            pool.run("echo c >/proc/sysrq-trigger")
        assert pool.run("echo ran").stdout == "ran\n"


def test_each_call_in_a_reused_monitor_gets_its_whole_lifetime_and_quota(jiffyvm, base):
    write = "dd if=/dev/zero of=/file bs=1M count=3 conv=fsync"
    with jiffyvm.Pool("base", 1, max_vms=1, reuse=9, disk_quota=4 * MIB, lifetime=600) as pool:
        assert [pool.run(write).exit_code for _ in range(3)] == [0] * 3


@pytest.mark.long
@pytest.mark.time_limit(1800)
def test_many_resets_with_large_writes_and_freed_memory_between(jiffyvm, base):
    """Past the turn at which all memory is given up, too many pages, and the balloon's reports."""
    drawn = set()
    with jiffyvm.Sandbox("base", restore="mmap") as parent:
        parent.run("probe fill /dev/shm/more 4").check()
        with parent.fork() as box:
            for turn in range(300):
                box.reset()
                drawn.add(box.run(["probe", "report"]).check().stdout)
                if turn % 100 == 5:
                    box.run("rm /dev/shm/data /dev/shm/more; sleep 6").check()
                elif turn % 100 == 7:
                    box.run("rm /dev/shm/data; head -c 70000000 /dev/zero >/dev/shm/x").check()
                elif turn % 100 in (6, 8, 60):
                    box.run("probe check /dev/shm/data 64 && probe check /dev/shm/more 4").check()
    assert len(drawn) == 300
