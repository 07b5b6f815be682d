"""Each wall of the jail is in place on a running monitor, and none is dropped unasked."""

import os
import re
from pathlib import Path

import pytest
from harness import MIB, ORDINARY_ID, assert_refused, fields, monitor_of

NAMESPACES = {"user", "mnt", "pid", "net", "ipc", "uts"}
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
SECCOMP_FILTER = "2"
ANONYMOUS = (
    r"socket:.*|anon_inode:(kvm-vm|kvm-vcpu:\d+|\[(eventfd|io_uring|signalfd|userfaultfd)\])"
)
OWN_MEMORY = r"(/proc)?/\d+/(pagemap|statm)"  # which describe it, and give no way to other files
WAIT = "echo ready; sleep 1000"


def shared_namespaces(monitor, other):
    return {
        name
        for name in NAMESPACES
        if (monitor / "ns" / name).readlink() == (other / "ns" / name).readlink()
    }


def assert_root_is_empty(monitor):
    assert list((monitor / "root").iterdir()) == []
    (mount,) = (monitor / "mountinfo").read_text().splitlines()
    assert {"ro", "nosuid", "nodev", "noexec"} <= set(mount.split()[5].split(","))


def assert_threads_are_confined(monitor):
    threads = [fields(task / "status") for task in (monitor / "task").iterdir()]
    assert len(threads) >= 2
    inherited = int(fields(Path("/proc/self/status"))["Seccomp_filters"])
    for status in threads:
        assert [int(status[name], 16) for name in CAPABILITY_SETS] == [0] * len(CAPABILITY_SETS)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", SECCOMP_FILTER)
        assert int(status["Seccomp_filters"]) == inherited + 2  # the set-up's, then its own


def assert_limits_are_low(monitor):
    hard = dict(re.findall(r"Max (.+?)  +\S+ +(\S+)", (monitor / "limits").read_text()))
    assert int(hard["core file size"]) == 0
    assert int(hard["open files"]) <= 512
    assert int(hard["processes"]) <= 64
    assert int(hard["file size"]) <= 8192 * MIB
    assert int(hard["address space"]) <= 4096 * MIB


def assert_holds_only_its_own_files(monitor, clones):
    for fd in (monitor / "fd").iterdir():
        target = str(fd.readlink())
        if target.startswith(f"{clones.snapshot_folder}/layer-"):
            flags = int(fields(monitor / "fdinfo" / fd.name)["flags"], 8)
            assert flags & os.O_ACCMODE == os.O_RDONLY
        elif target.startswith(f"{clones.home}/tmp/"):
            assert fd.stat().st_nlink == 0
        else:
            assert re.fullmatch(ANONYMOUS, target) or re.fullmatch(OWN_MEMORY, target)
    assert (monitor / "environ").read_bytes() == b""


def start_jailed(clones, *options, shared=frozenset()):
    """Checks every wall but the uid, and returns the monitor's status."""
    with open("/etc/passwd") as stray:
        process = clones.run_until_ready(WAIT, *options, pass_fds=[stray.fileno()])
    monitor = monitor_of(process)
    assert shared_namespaces(monitor, Path(f"/proc/{process.pid}")) == shared
    assert_root_is_empty(monitor)
    assert_threads_are_confined(monitor)
    assert_limits_are_low(monitor)
    assert_holds_only_its_own_files(monitor, clones)
    return fields(monitor / "status")


def identity(status):
    (only,) = {int(number) for number in f"{status['Uid']} {status['Gid']}".split()}
    return only


def test_roots_monitors_are_jailed_each_with_a_uid_of_its_own(base):
    first, second = start_jailed(base), start_jailed(base)
    assert len({0, identity(first), identity(second)}) == 3
    assert first["Groups"] == ""


def test_an_ordinary_users_monitor_is_jailed(base, folder):
    user = base.sharing_snapshot(folder).as_ordinary_user(userfaultfd=True)
    assert identity(start_jailed(user)) == ORDINARY_ID


@pytest.mark.parametrize("monitor", ["forbidden-call", "forbidden-ioctl", "keyless-slot"])
def test_a_forbidden_system_call_kills_the_monitor(base, monitor):
    assert_refused(base.with_monitor(monitor).run(["echo", "ran"]), "forbidden system call")


def test_the_same_monitor_lives_without_seccomp(base):
    clones = base.with_monitor("forbidden-call")
    assert clones.run_output(["echo", "ran"], "--unsafe-without=seccomp") == "ran\n"


def without_namespaces(clones, kind):
    """The limit belongs to a new user namespace, so the host's own stays as it is."""
    script = f'echo 0 >/proc/sys/user/max_{kind}_namespaces && exec "$@"'
    return clones.but(wrapper=("unshare", "--map-root-user", "sh", "-c", script, "-"))


@pytest.mark.parametrize("kind", sorted(NAMESPACES))
def test_nothing_runs_if_a_namespace_is_unavailable(base, kind):
    wall = {"mnt": "mount", "net": "network"}.get(kind, kind)
    result = without_namespaces(base, kind).run(["echo", "ran"])
    assert_refused(result, f"{wall} wall", f"max_{kind}_namespaces", f"--unsafe-without {wall}")


def test_unsafe_without_drops_just_that_wall(base):
    start_jailed(without_namespaces(base, "net"), "--unsafe-without=network", shared={"net"})
