"""An ordinary user gets the whole jail where AppArmor restricts user namespaces.

Only Ubuntu's kernels have that restriction, so it is imitated, as docs/containers.md describes.
"""

import errno
import os
import re
import shutil
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE

import harness
import pytest
from confined import (
    JAILED_PROGRAMS,
    MARKS,
    PYTHON_PROGRAM,
    assert_is_in_the_whole_jail,
    copy_python_package,
    dropped_walls,
    installed_runtimes,
    message,
    mounted,
    running,
    unsafe_options,
)
from harness import ORDINARY_ID, PROGRAMS, Jiffy, assert_refused, finish, monitor_of
from test_jail import WAIT, start_jailed

pytestmark = MARKS

ECHO = ["echo", "ran"]
APPARMOR_4 = PROGRAMS / "apparmor-4"
DEBIAN = Path(__file__).resolve().parents[3] / "debian"
KVM_GROUP = 54323
ANYTHING_ELSE = "/{,**} rwlkm, network, unix, signal, ptrace,"

# Ubuntu's kernel moves the child to unprivileged_userns at the clone, and this does at the exec.
IMITATION = f"""
abi <abi/4.0>,
profile as-unconfined flags=(complain, attach_disconnected, mediate_deleted) {{
  {ANYTHING_ELSE} capability, userns, mount, umount, pivot_root,
  /** pix,
  priority=1 /**/jiffy-{{vmm,stack,gateway}} px -> unprivileged_userns,
}}
profile unprivileged_userns flags=(attach_disconnected, mediate_deleted) {{
  {ANYTHING_ELSE} userns,
  deny capability,
  /** ix,
}}
"""


def load(profiles: str) -> None:
    subprocess.run(["apparmor_parser", "--replace"], input=profiles, text=True, check=True)


def under(profile: str, clones: Jiffy) -> Jiffy:
    return clones.but(wrapper=("aa-exec", "--profile", profile, "--", *clones.wrapper))


def label(process: Path) -> str:
    return (process / "attr/apparmor/current").read_text().strip()


@pytest.fixture(scope="module", autouse=True)
def ubuntu(workspace: Path, base: Jiffy) -> Iterator[None]:
    """AppArmor 4, the imitation's profiles, and a file in place of Ubuntu's sysctl."""
    folder = workspace / "ubuntu"
    shutil.copytree(APPARMOR_4 / "etc/apparmor.d/abi", folder / "apparmor.d/abi")
    (folder / "kernel").mkdir()
    (folder / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    libraries = APPARMOR_4 / "usr/lib/x86_64-linux-gnu"
    parser = folder / "apparmor_parser"
    parser.write_text(
        f"#!/bin/sh\nexec {libraries}/ld-linux-x86-64.so.2 --library-path {libraries} "
        f'{APPARMOR_4}/usr/sbin/apparmor_parser --config-file /dev/null --skip-cache "$@"\n'
    )
    parser.chmod(0o755)
    with (
        installed_runtimes(),
        mounted("--bind", folder / "apparmor.d", "/etc/apparmor.d"),
        mounted("--bind", folder / "kernel", "/proc/sys/kernel"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        load(IMITATION)
        yield


@pytest.fixture
def plain_user(base: Jiffy, folder: Path) -> Jiffy:
    return base.sharing_snapshot(folder / "home").as_ordinary_user(userfaultfd=True)


@pytest.fixture
def user(plain_user: Jiffy) -> Jiffy:
    return under("as-unconfined", plain_user)


@pytest.fixture
def script(base: Jiffy) -> Iterator[Path]:
    """allow-namespaces. Whatever it has installed is removed after the test."""
    path = base.prefix / "share/jiffy/allow-namespaces"
    yield path
    subprocess.check_call([path, "--remove"])


@pytest.fixture
def profile(script: Path) -> str:
    """The name of the installed profile."""
    return Path(subprocess.check_output([script], text=True).split()[-1]).name


def test_the_refusal_names_apparmor_and_both_cures_work(user: Jiffy, script: Path) -> None:
    # Without a profile of its own, jiffy-spawn stays under the caller's.
    result = user.run(ECHO)
    assert_refused(result, "root wall", "AppArmor restricts user namespaces")
    assert dropped_walls(message(result)) == ["root", "capabilities"]
    assert user.run_output(ECHO, *unsafe_options(message(result))) == "ran\n"

    (cure,) = re.findall(r"sudo ('.*')", message(result))
    subprocess.check_call(cure, shell=True)
    start_jailed(user)

    subprocess.check_call([script, "--remove"])
    assert_refused(user.run(ECHO), "AppArmor restricts user namespaces")
    assert [path.name for path in Path("/etc/apparmor.d").iterdir()] == ["abi"]


def test_python_gets_the_whole_jail_for_all_three_programs(user: Jiffy, profile: str) -> None:
    environment = {**user.environment, "PYTHONPATH": str(copy_python_package(user.prefix))}
    command = [*user.wrapper, "/usr/bin/python3", "-c", PYTHON_PROGRAM]
    python = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment)
    harness.started.append(python)
    assert python.stdout.readline() == b"ready\n", finish(python)

    caller = Path(f"/proc/{python.pid}")
    processes = [running(name) for name in JAILED_PROGRAMS]
    children = " ".join(path.read_text() for path in caller.glob("task/*/children"))
    assert sorted(children.split()) == sorted(process.name for process in processes)
    assert label(caller) == "as-unconfined (complain)"
    for process in processes:
        assert label(process) == f"{profile} (enforce)"
        assert_is_in_the_whole_jail(process)
    assert finish(python).returncode == 0


def test_a_really_unconfined_user_can_save_and_clone_under_the_profile(
    plain_user: Jiffy, profile: str
) -> None:
    plain_user.output("start", *plain_user.source, "--name=box")
    try:
        assert label(running("jiffy-vmm")) == f"{profile} (enforce)"
        plain_user.output("exec", "box", "--", "sh", "-c", "echo kept >/note; sync")
        plain_user.output("fork", "box", "--name=fork")
        assert plain_user.output("exec", "fork", "--", "cat", "/note") == "kept\n"
    finally:
        plain_user.call("stop", "box", "fork")


@pytest.mark.usefixtures("profile")
def test_limits_and_an_id_of_its_own_reach_a_monitor_that_jiffy_spawn_starts(base: Jiffy) -> None:
    root = under("as-unconfined", base.but(wrapper=("setpriv", "--bounding-set=-sys_admin")))
    monitor = monitor_of(root.run_until_ready(WAIT, "--limit-tasks=50"))
    assert_is_in_the_whole_jail(monitor)
    assert "/jiffy-vm-" in (monitor / "cgroup").read_text()
    assert harness.fields(monitor / "status")["Uid"].split()[0] != "0"


@pytest.mark.usefixtures("profile")
def test_an_administrator_needs_no_jiffy_spawn(base: Jiffy) -> None:
    assert label(monitor_of(base.run_until_ready(WAIT))) == "unconfined"


@pytest.mark.parametrize("name", [b"jiffy-keeper", b"/bin/true", b"./jiffy-vmm", b"x" * 32])
def test_jiffy_spawn_starts_no_other_program(base: Jiffy, name: bytes) -> None:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, open(os.devnull) as streams:
        socket.send_fds(ours, [struct.pack("II32s", 1, 0, name)], [streams.fileno()])
        subprocess.check_call([base.helpers / "jiffy-spawn"], stdin=theirs)
        answer, pidfds, _, _ = socket.recv_fds(ours, 100, 1)
    assert (struct.unpack("Iii", answer)[1:], pidfds) == ((errno.EINVAL, 0), [])


def test_jiffy_spawn_loads_no_library(base: Jiffy) -> None:
    headers = subprocess.check_output(["readelf", "--segments", base.helpers / "jiffy-spawn"])
    assert b"LOAD" in headers
    assert b"INTERP" not in headers


def test_the_profile_runs_no_other_program(profile: str) -> None:
    result = subprocess.run(["aa-exec", "-p", profile, "--", "env", "/bin/true"], stderr=PIPE)
    assert b"/bin/true" in result.stderr
    assert b"Permission denied" in result.stderr


def test_the_exception_is_only_for_the_group_of_kvm(user: Jiffy, script: Path) -> None:
    os.chown("/dev/kvm", ORDINARY_ID, KVM_GROUP)  # the user may open it, as through an ACL
    os.chmod("/dev/kvm", 0o660)
    try:
        subprocess.check_call([script])
        assert_refused(user.run(ECHO), "usermod -aG kvm")
        member = user.but(wrapper=(*user.wrapper[:-1], f"--groups={KVM_GROUP}"))
        assert member.run_output(ECHO) == "ran\n"
    finally:
        os.chown("/dev/kvm", 0, 0)
        os.chmod("/dev/kvm", 0o666)


def test_a_users_own_installation_is_allowed_with_a_warning(user: Jiffy, folder: Path) -> None:
    """As a wheel in a virtual environment is."""
    prefix = folder / "my venv/lib/python3.11/site-packages/jiffyvm"
    shutil.copytree(user.prefix, prefix, copy_function=os.link, symlinks=True)
    os.chown(folder / "my venv", ORDINARY_ID, ORDINARY_ID)
    own = user.but(prefix=prefix, helpers=prefix / "libexec/jiffy")
    (cure,) = re.findall(r"sudo ('.*')", message(own.run(ECHO)))
    result = subprocess.run(cure, shell=True, stderr=PIPE, text=True, check=True)
    try:
        assert f"warning: {folder}/my venv is not root's alone" in result.stderr
        assert own.run_output(ECHO) == "ran\n"
        assert_refused(user.run(ECHO), "AppArmor restricts")  # another installation gains nothing
    finally:
        subprocess.check_call(f"{cure} --remove", shell=True)


def test_a_path_that_apparmor_would_read_as_a_pattern_is_refused(base: Jiffy, folder: Path) -> None:
    prefix = folder / "*"
    shutil.copytree(base.prefix / "share/jiffy", prefix / "share/jiffy")
    (prefix / "libexec/jiffy").mkdir(parents=True)
    result = subprocess.run([prefix / "share/jiffy/allow-namespaces"], stderr=PIPE)
    assert (result.returncode, b"as a pattern" in result.stderr) == (1, True)
    assert [path.name for path in Path("/etc/apparmor.d").iterdir()] == ["abi"]


def test_the_debian_package_installs_and_removes_the_profile(user: Jiffy) -> None:
    """Runs the package's scripts, with Jiffy's files where the package puts them."""
    packaged = user.but(helpers=Path("/usr/libexec/jiffy"))
    with (
        mounted("--bind", user.prefix / "libexec", "/usr/libexec"),
        mounted("--bind", user.prefix / "share", "/usr/share"),
    ):
        subprocess.check_call(["sh", DEBIAN / "jiffy.postinst", "configure"])
        assert packaged.run_output(ECHO) == "ran\n"
        subprocess.check_call(["sh", DEBIAN / "jiffy.prerm", "remove"])
        assert_refused(packaged.run(ECHO), "sudo '/usr/share/jiffy/allow-namespaces'")


def test_another_profile_on_the_caller_is_named_with_the_rules_it_lacks(plain_user: Jiffy) -> None:
    def service(flags: str, rules: str) -> Jiffy:
        load(f"abi <abi/4.0>, profile service {flags} {{ {ANYTHING_ELSE} /** ix, {rules} }}")
        return plain_user.but(wrapper=(*plain_user.wrapper, "aa-exec", "-p", "service", "--"))

    result = service("", "").run(ECHO)
    assert_refused(result, "user wall", "the AppArmor profile service forbids it")
    rules, flag = re.search(r'rules "(.*)" and the flag (\w+)', message(result)).groups()
    assert service(f"flags=({flag})", rules).run_output(ECHO) == "ran\n"
