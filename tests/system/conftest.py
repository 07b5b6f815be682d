"""What the system tests share. They run as root, on a host whose KVM can run Linux.

A boot costs as much as twenty clones, so a snapshot lasts for the session and is made on first use.
Tests in the first lane share `base`, and those in the second `large`.
"""

import ctypes
import importlib
import os
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
from harness import BUILD, EMULATED, HOUR, PROGRAMS, USERFAULTFD_GROUP, Jiffy  # noqa: E402
from world import World  # noqa: E402

TIME_LIMIT = 300
CLONE_NEWNS = 0x20000

# Leaves some MiB in the guest's memory that no typical call touches, and the time of the snapshot.
SETUP = "probe fill /dev/shm/data {}; cat /proc/uptime >/uptime"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    mark = item.get_closest_marker("time_limit")
    seconds = mark.args[0] if mark else TIME_LIMIT
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"took more than {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(autouse=True)
def end_started_commands():
    yield
    while harness.started:
        with harness.started.pop() as process:
            process.kill()


@pytest.fixture(scope="session")
def workspace():
    """A folder that any user can enter. From here on, mounts are private to this session."""
    assert os.geteuid() == 0, "the system tests need root; start them with ./dev test"
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="jiffy-") as name:
        os.chmod(name, 0o755)
        # On an ordinary user's emulated host, these set-uid programs would run as nobody.
        for program in ("mount", "umount"):
            os.chmod(shutil.copyfile(shutil.which(program), f"{name}/{program}"), 0o755)
        os.environ["PATH"] = f"{name}:{os.environ['PATH']}"
        subprocess.check_call(["mount", "--make-rprivate", "/"])
        yield Path(name)


@pytest.fixture(scope="session")
def devices(workspace):
    """Lets an ordinary user open /dev/kvm and /dev/net/tun, and one group /dev/userfaultfd."""
    nodes = workspace / "devices"
    nodes.mkdir(0o700)
    subprocess.check_call(["mount", "-t", "tmpfs", "devices", nodes])
    for name, mode in (("kvm", 0o666), ("net/tun", 0o666), ("userfaultfd", 0o660)):
        node = nodes / Path(name).name
        os.mknod(node, stat.S_IFCHR, os.stat(f"/dev/{name}").st_rdev)
        os.chown(node, 0, USERFAULTFD_GROUP)
        os.chmod(node, mode)
        subprocess.check_call(["mount", "--bind", node, f"/dev/{name}"])
    subprocess.check_call(["umount", nodes])


@pytest.fixture(scope="session")
def whole_world(workspace):
    (workspace / "world").mkdir()
    return World(workspace / "world")


@pytest.fixture
def world(whole_world):
    """Servers in network namespaces. From its first use on, the session has no other network."""
    whole_world.forget()
    return whole_world


@pytest.fixture
def folder(workspace):
    """Like tmp_path, but an ordinary user can reach it."""
    with tempfile.TemporaryDirectory(dir=workspace) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def jiffy(workspace, devices):
    """Root's Jiffy, with the image "probe": the default one plus probe.c.

    It is a copy, since an ordinary user may not reach the build, and an emulated host only slowly.
    """
    prefix = workspace / "prefix"
    shutil.copytree(BUILD / "prefix", prefix, ignore=shutil.ignore_patterns("*emulate*"))
    made = Jiffy(prefix, workspace / "home", prefix / "libexec/jiffy")
    made.output("image", "import", "probe", PROGRAMS / "probe.ext4")
    return made


@pytest.fixture
def fresh(jiffy, folder):
    """Root's Jiffy, with an empty state folder."""
    return jiffy.but(home=folder / "home")


@pytest.fixture
def small_disk(folder):
    """A folder with room for 16 MiB."""
    disk = folder / "small"
    disk.mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=16M", "small", disk])
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


@pytest.fixture(scope="session")
def base(jiffy):
    """Clones of 1 vCPU and 192 MiB, in which `probe watch` was running before the snapshot."""
    setup = f"probe watch; {SETUP.format(64)}"
    return jiffy.create("base", "--image=probe", "--memory=192M", "--setup", setup)


@pytest.fixture(scope="session")
def userland(jiffy):
    """The name of an image of Debian, with bash, Python and sudo."""
    shutil.copytree(PROGRAMS / "home/images/userland", jiffy.home / "images/userland")
    return "userland"


@pytest.fixture(scope="module")
def jiffyvm(jiffy):
    """The Python package, in this process, with root's state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JIFFY_HOME", str(jiffy.home))
        patch.setenv("JIFFY_LIBEXEC", str(jiffy.helpers))
        yield importlib.import_module("jiffyvm")


@pytest.fixture(scope="session")
def ordinary(jiffy, workspace):
    """The Jiffy of an ordinary user without userfaultfd, with the image "probe"."""
    home = workspace / "ordinary-home"
    home.mkdir()
    user = jiffy.but(home=home).as_ordinary_user(userfaultfd=False)
    user.output("image", "import", "probe", shutil.copy(PROGRAMS / "probe.ext4", workspace))
    return user


@pytest.fixture(scope="session")
def large(ordinary):
    """Clones of 4 vCPUs and 4 GiB, made and run by that user."""
    size = ("--cpus=4", "--memory=4G")
    return ordinary.create("large", "--image=probe", *size, "--setup", SETUP.format(4))


@pytest.fixture
def an_hour_later():
    """A function that takes a Jiffy, and gives one whose host is an hour on, and that host's clock.

    An emulated host's clock is stepped. A real one's is left alone, and the monitor is deceived.
    """
    steps = []

    def step(seconds):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
        steps.append(seconds)

    def age(clones):
        if not EMULATED:
            return clones.with_monitor("an-hour-later"), lambda: time.time() + HOUR
        step(HOUR)
        return clones, time.time

    yield age
    if steps:
        step(-sum(steps))
