"""Under a seccomp filter or a setting of the kernel, Jiffy runs or names a cure that works."""

import ctypes
import errno
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from confined import MARKS, dropped_walls, message, mounted, unsafe_options
from harness import Jiffy, assert_refused, monitor_of
from test_jail import WAIT, start_jailed

pytestmark = MARKS

ALL_NAMESPACES = ["user", "mount", "pid", "network", "ipc", "uts", "root"]
CLONE_NEWUSER = 0x10000000
RLIMIT_CORE = 4
ACTION_ALLOW, ACTION_ERRNO = 0x7FFF0000, 0x50000
COMPARE_EQUAL, COMPARE_MASKED = 4, 7
ECHO = ["echo", "ran"]


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


# The calls that some other program on the way needs are refused only as the jail makes them.
ONLY_IF = {
    "clone": Comparison(0, COMPARE_MASKED, CLONE_NEWUSER, CLONE_NEWUSER),
    "prlimit64": Comparison(1, COMPARE_EQUAL, RLIMIT_CORE),
}


def refusing(*calls: str) -> Callable[[], None]:
    """For preexec_fn: a filter that hides clone3 as Docker's does, and forbids these calls."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(ACTION_ALLOW))
    for call in ("clone3", *calls):
        action = ACTION_ERRNO | (errno.ENOSYS if call == "clone3" else errno.EPERM)
        number = library.seccomp_syscall_resolve_name(call.encode())
        condition = (1, ctypes.byref(ONLY_IF[call])) if call in ONLY_IF else (0, None)
        assert library.seccomp_rule_add_array(rules, action, number, *condition) == 0

    def load() -> None:
        assert library.seccomp_load(rules) == 0

    return load


@pytest.fixture
def user(base: Jiffy, folder: Path) -> Jiffy:
    return base.sharing_snapshot(folder).as_ordinary_user(userfaultfd=False)


def test_without_clone3_a_monitor_still_gets_its_namespaces_and_its_cgroup(base: Jiffy) -> None:
    process = base.run_until_ready(WAIT, "--limit-tasks=50", preexec_fn=refusing())
    monitor = monitor_of(process)
    assert "/jiffy-vm-" in (monitor / "cgroup").read_text()
    assert (monitor / "ns/user").readlink() != Path("/proc/self/ns/user").readlink()


@pytest.mark.parametrize(
    ("call", "wall", "lost"),
    [
        ("clone", "user", ["user"]),
        ("pivot_root", "root", ["root"]),
        ("setresuid", "uid", ["uid"]),
        ("capset", "user", ["user", "capabilities"]),
        ("prlimit64", "limits", ["limits"]),
        ("seccomp", "seccomp", ["seccomp"]),
    ],
)
def test_a_filters_refusal_names_the_call_and_all_that_would_be_lost(
    base: Jiffy, call: str, wall: str, lost: list[str]
) -> None:
    result = base.run(ECHO, preexec_fn=refusing(call))
    assert_refused(result, f"{wall} wall", "a seccomp filter")
    assert call in re.findall(r"\w+", message(result).partition("have that allow")[2])
    assert dropped_walls(message(result)) == lost
    options = unsafe_options(message(result))
    assert base.run_output(ECHO, *options, preexec_fn=refusing(call)) == "ran\n"


@pytest.fixture
def debians_switch() -> Iterator[Path]:
    switch = Path("/proc/sys/kernel/unprivileged_userns_clone")
    switch.write_text("0")
    yield switch
    switch.write_text("1")


def test_debians_switch_is_named(user: Jiffy, debians_switch: Path) -> None:
    result = user.run(ECHO)
    assert_refused(result, "user wall", "set sysctl kernel.unprivileged_userns_clone=1")
    assert dropped_walls(message(result)) == ALL_NAMESPACES
    assert user.run_output(ECHO, *unsafe_options(message(result))) == "ran\n"
    debians_switch.write_text("1")
    start_jailed(user)


@pytest.mark.parametrize(
    ("dropped", "cause"),
    [("user", "without the user wall it takes CAP_SYS_ADMIN"), ("mount", "needs the mount wall")],
)
def test_dropping_a_wall_that_others_rest_on_is_explained(
    user: Jiffy, dropped: str, cause: str
) -> None:
    option = f"--unsafe-without={dropped}"
    result = user.run(ECHO, option)
    assert_refused(result, cause)
    assert user.run_output(ECHO, option, *unsafe_options(message(result))) == "ran\n"


def test_a_chroot_is_named(base: Jiffy, folder: Path) -> None:
    root = folder / "root"
    root.mkdir()
    with mounted("--rbind", "/", root):
        inside = base.but(wrapper=("/usr/sbin/chroot", root))
        result = inside.run(ECHO)
        assert_refused(result, "user wall", "inside a chroot")
        assert inside.run_output(ECHO, *unsafe_options(message(result))) == "ran\n"


def test_root_without_its_capabilities_is_told_which(base: Jiffy) -> None:
    def keeping(capabilities: str) -> Jiffy:
        return base.but(wrapper=("setpriv", f"--bounding-set=-all{capabilities}"))

    result = keeping("").run(ECHO)
    assert_refused(result, "uid wall", "CAP_SETUID or CAP_SETGID")
    assert keeping("").run_output(ECHO, *unsafe_options(message(result))) == "ran\n"
    assert keeping(",+setuid,+setgid").run_output(ECHO) == "ran\n"


def test_root_without_cap_setpcap_is_told_to_keep_the_user_wall(base: Jiffy) -> None:
    root = base.but(wrapper=("setpriv", "--bounding-set=-setpcap"))
    result = root.run(ECHO, "--unsafe-without=user")
    assert_refused(result, "capabilities wall", "it takes CAP_SETPCAP; keep that wall")
    assert root.run_output(ECHO, "--unsafe-without=user", *unsafe_options(message(result)))
    assert root.run_output(ECHO) == "ran\n"


def test_root_without_proc_is_told_to_mount_it(base: Jiffy) -> None:
    script = 'mount -t tmpfs none /proc && exec "$@"'
    root = base.but(wrapper=("unshare", "--mount", "sh", "-c", script, "-"))
    result = root.run(ECHO)
    assert_refused(result, "uid wall", "it needs /proc")
    assert root.run_output(ECHO, *unsafe_options(message(result))) == "ran\n"


def test_a_limit_on_namespaces_is_named(user: Jiffy) -> None:
    limit = Path("/proc/sys/user/max_mnt_namespaces")
    before = limit.read_text()
    limit.write_text("0")
    try:
        result = user.run(ECHO)
        assert_refused(result, "mount wall", "raise sysctl user.max_mnt_namespaces")
        assert user.run_output(ECHO, *unsafe_options(message(result))) == "ran\n"
    finally:
        limit.write_text(before)
    assert user.run_output(ECHO) == "ran\n"


def test_no_wall_is_offered_if_dropping_it_would_not_help(base: Jiffy) -> None:
    result = base.run(ECHO, preexec_fn=refusing("clone", "close_range"))
    assert_refused(result, "user wall")
    assert "--unsafe-without" not in message(result)
