"""What a VM may take of the host: memory, processor, tasks, disk and output."""

import json
import os
from pathlib import Path

import pytest
from harness import MIB, ORDINARY_ID, assert_refused, fields, wait_until
from kept import Box, stop_all


@pytest.fixture(autouse=True)
def stop_sandboxes(jiffy):
    yield
    stop_all(jiffy)


def cgroup_of(monitor):
    return Path("/sys/fs/cgroup", fields(monitor / "cgroup")["0"].lstrip(":/"))


def test_a_vm_is_held_to_its_cgroup_which_goes_when_it_does(base):
    box = Box.start(base, "--limit-memory=40M", "--limit-cpu=0.75", "--limit-tasks=8")
    cgroup = cgroup_of(box.monitor)
    settings = [(cgroup / name).read_text() for name in ("memory.max", "cpu.max", "pids.max")]
    assert settings == [f"{40 * MIB}\n", "75000 100000\n", "8\n"]
    result = box.call("rm /dev/shm/data; fallocate -l 60M /dev/hog")
    assert_refused(result, "limit on the host's memory", "--limit-memory")
    assert not cgroup.exists()


def test_an_outer_limit_on_tasks_is_named_at_whichever_task_it_stops(base, folder):
    """From Linux 6.12, the last of them is a worker that KVM starts at the first entry."""
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+pids")
    outer = Path("/sys/fs/cgroup", f"outer-{folder.name}")
    outer.mkdir()
    inside = base.but(wrapper=("sh", "-c", 'echo $$ >"$0" && exec "$@"', outer / "cgroup.procs"))
    try:
        for limit in range(1, 10):
            (outer / "pids.max").write_text(str(limit))
            if (result := inside.run(["true"])).returncode == 0:
                break
            assert_refused(result, "limit on tasks", "pids.max")
        assert (result.returncode, limit > 3) == (0, True)
    finally:
        wait_until(lambda: (outer / "pids.current").read_text() == "0\n")
        outer.rmdir()


def test_without_a_delegated_cgroup_a_limit_is_refused(base, folder):
    user = base.sharing_snapshot(folder / "home").as_ordinary_user(userfaultfd=False)
    assert_refused(user.run(["true"], "--limit-cpu=1"), "cgroup", "refused", "JIFFY_CGROUP")


@pytest.mark.long
def test_an_ordinary_user_gets_limits_in_a_delegated_cgroup(base, folder):
    parent = cgroup_of(Box.start(base, "--limit-memory=1G", "--limit-tasks=9").monitor).parent
    delegated = parent / f"delegated-{folder.name}"
    (delegated / "caller").mkdir(parents=True)
    for name in (".", "cgroup.procs", "cgroup.subtree_control"):
        os.chown(delegated / name, ORDINARY_ID, ORDINARY_ID)
    user = base.sharing_snapshot(folder / "home").as_ordinary_user(userfaultfd=False)
    enter = ("sh", "-c", 'echo $$ >"$0" && exec "$@"', delegated / "caller/cgroup.procs")
    user = user.but(wrapper=(*enter, *user.wrapper))
    try:
        cgroup = cgroup_of(Box.start(user, "--limit-memory=200M").monitor)
        assert (cgroup.parent, (cgroup / "memory.max").read_text()) == (delegated, f"{200 * MIB}\n")
    finally:
        stop_all(user)
        wait_until(lambda: not (delegated / "caller/cgroup.procs").read_text())
        (delegated / "caller").rmdir()
        delegated.rmdir()


def test_disk_and_output_quotas_stop_a_command_and_say_so(base):
    script = "dd if=/dev/zero of=/file bs=1M count=8 oflag=direct 2>/dev/null || echo failed; yes"
    result = json.loads(base.run(script, "--json", "--limit-disk=4M", "--limit-output=11").stdout)
    assert (result["stdout"], result["exit_code"]) == ("failed\ny\ny\n", 137)
    assert result["disk_limit_hit"] and result["output_limit_hit"] and result["truncated"]


@pytest.mark.long
def test_memory_that_the_guest_frees_returns_to_the_host(base):
    def private():
        return int(fields(monitor / "status")["RssAnon"].split()[0]) * 1024

    box = Box.start(base)
    monitor = box.monitor
    box.output("rm /dev/shm/data; fallocate -l 48M /dev/hog")
    full = private()
    assert full > 48 * MIB
    box.output("rm /dev/hog")
    wait_until(lambda: private() < full - 24 * MIB)
    assert box.call("probe fill /dev/hog 8 && probe check /dev/hog 8").returncode == 0
