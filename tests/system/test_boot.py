"""jiffy boot: a bare machine with a BusyBox shell on its serial console."""

import json
import shutil
import subprocess
import tarfile
from subprocess import PIPE

import pytest
from harness import BUILD, MIB, finish

pytestmark = pytest.mark.second_lane

ASSETS = BUILD / "guest/assets"
INIT = """#!/busybox sh
/busybox mkdir /proc
/busybox mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
stty -echo
echo ready
PS1= exec sh
"""


@pytest.fixture(scope="module")
def initrd(workspace):
    root, archive = workspace / "shell", workspace / "shell.cpio"
    with tarfile.open(ASSETS / "modules.tar") as modules:
        modules.extractall(root, [m for m in modules if "sock" not in m.name])
    shutil.copy(shutil.which("busybox"), root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.check_call(f"find . | busybox cpio -o -H newc >{archive}", shell=True, cwd=root)
    return archive


@pytest.fixture
def disk(folder):
    path = folder / "disk"
    path.write_bytes(b"from the host\n".ljust(MIB, b"\0"))
    return path


@pytest.fixture
def boot(jiffy, initrd):
    """A function that types a line at the shell, and gives the status, ending and console."""

    def type_line(line, *options, kernel=jiffy.helpers / "vmlinux"):
        files = ("--kernel", kernel, "--initrd", initrd)
        cmdline = "--cmdline=quiet cryptomgr.notests colour=green"
        process = jiffy.start("boot", *files, cmdline, "-m128M", "--json", *options, stdin=PIPE)
        assert b"ready\r\n" in process.stderr
        result = finish(process, f"{line}\n".encode())
        return result.returncode, json.loads(result.stdout)["ending"], result.stderr.decode()

    return type_line


def test_an_elf_kernel_uses_its_console_and_its_disk_and_powers_off(boot, disk):
    line = (
        "echo $((6 * 7)) $colour $(head -n 1 /dev/vda); "
        "echo from the guest | dd of=/dev/vda seek=1 conv=fsync; poweroff -f"
    )
    status, ending, console = boot(line, "--disk", disk)
    assert (status, ending) == (0, "power_off")
    assert "42 green from the host\r\n" in console
    expected = b"from the host\n".ljust(512, b"\0") + b"from the guest\n"
    assert disk.read_bytes() == expected.ljust(MIB, b"\0")


@pytest.mark.long
def test_a_bzimage_boots_on_two_vcpus_and_reboots(boot):
    line = "echo $(nproc) vCPUs; reboot -f"
    status, ending, console = boot(line, "--cpus=2", kernel=ASSETS / "bzImage")
    assert (status, ending) == (0, "reboot")
    assert "2 vCPUs" in console


@pytest.mark.long
def test_a_read_only_disk_stays_as_it_is_and_a_panic_is_a_failure(boot, disk):
    before = disk.read_bytes()
    line = (
        "head -n 1 /dev/vda; echo x | dd of=/dev/vda conv=fsync || echo refused; "
        "sleep 1; echo c >/proc/sysrq-trigger"
    )
    status, ending, console = boot(line, "--disk", disk, "--read-only")
    assert (status, ending) == (125, "panic")
    assert "from the host" in console
    assert "refused" in console
    assert disk.read_bytes() == before


def test_a_time_out_stops_the_machine(jiffy):
    arguments = ("--kernel", jiffy.helpers / "vmlinux", "--cmdline=rootwait root=/dev/absent")
    result = jiffy.call("boot", *arguments, "--timeout=300ms")
    assert (result.returncode, result.stderr) == (124, b"jiffy: the machine was stopped\n")
