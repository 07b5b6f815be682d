"""What the tests of containers and hardened hosts share. They change the emulated host."""

import contextlib
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BUILD, EMULATED, PROGRAMS, fields
from test_jail import NAMESPACES, assert_root_is_empty, shared_namespaces

MARKS = [pytest.mark.long, pytest.mark.own_host]
MANUAL = (Path(__file__).resolve().parents[3] / "docs/containers.md").read_text()
JAILED_PROGRAMS = ("jiffy-vmm", "jiffy-stack", "jiffy-gateway")

# Holds a sandbox with a network until its input ends. Its guest sends nothing.
PYTHON_PROGRAM = """
import sys, jiffyvm
with jiffyvm.Sandbox(jiffyvm.Snapshot("base"), allow=["example.invalid"]) as box:
    print(box.run(["echo", "ready"]).stdout, end="", flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def mounted(*arguments: str | Path) -> Iterator[None]:
    """The last argument is the mount point."""
    assert EMULATED, "these tests change their host; start them with ./dev test"
    subprocess.check_call(["mount", *arguments])
    try:
        yield
    finally:
        subprocess.check_call(["umount", "--lazy", arguments[-1]])


@contextlib.contextmanager
def installed_runtimes() -> Iterator[None]:
    """Docker, Podman and Debian 12's AppArmor, as make_runtimes has unpacked them."""
    layers = f"lowerdir={PROGRAMS}/runtimes/usr:/usr"
    with (
        mounted("-t", "overlay", "-o", layers, "runtimes", "/usr"),
        mounted("-t", "securityfs", "securityfs", "/sys/kernel/security"),
    ):
        for name in ("apparmor", "apparmor.d"):
            Path("/etc", name).mkdir(exist_ok=True)
        with (
            mounted("--bind", PROGRAMS / "runtimes/etc/apparmor", "/etc/apparmor"),
            mounted("--bind", PROGRAMS / "runtimes/etc/apparmor.d", "/etc/apparmor.d"),
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setenv("PATH", f"{Path(shutil.which('mount')).parent}:/usr/sbin:/usr/bin")
            yield


def copy_python_package(prefix: Path) -> Path:
    """A folder for PYTHONPATH, which an ordinary user can reach."""
    copy = prefix / "python/jiffyvm"
    if not copy.exists():
        (package,) = BUILD.glob("python/lib/python3*/site-packages/jiffyvm")
        shutil.copytree(package, copy, ignore=shutil.ignore_patterns("lib", "ray", "guest"))
        (copy / "lib").symlink_to(prefix / "lib")
    return copy.parent


def message(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode().splitlines()[-1]


def unsafe_options(refusal: str) -> list[str]:
    """The options that a refusal offers."""
    return refusal.partition("accept the risk with ")[2].split()


def dropped_walls(refusal: str) -> list[str]:
    return re.findall(r"--unsafe-without (\w+)", refusal)


def running(name: str) -> Path:
    """The /proc folder of the one process with that name."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().strip() == name:
                found.append(process)
    (only,) = found
    return only


def assert_is_in_the_whole_jail(process: Path) -> None:
    """Compares it with its parent, which is Jiffy's caller."""
    status = fields(process / "status")
    caller = Path("/proc", status["PPid"])
    expected = {"net"} if status["Name"] == "jiffy-gateway" else set()
    assert shared_namespaces(process, caller) == expected < NAMESPACES
    assert_root_is_empty(process)
    assert {int(status[name], 16) for name in ("CapPrm", "CapBnd", "CapAmb")} == {0}
    assert int(status["Seccomp_filters"]) > int(fields(caller / "status")["Seccomp_filters"])
