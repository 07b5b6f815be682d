"""jiffy emulate, as a user sees it. Each start costs a second or more, so tests share theirs."""

import contextlib
import fcntl
import hashlib
import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import termios
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

PREFIX = Path(os.environ["JIFFY_BUILD"]) / "prefix"
HELPERS = Path("libexec/jiffy")
PATIENCE = 120
MIB = 1 << 20
ORDINARY_USER = {"user": 54321, "group": 54322, "extra_groups": [54323]}


class Emulator:
    """Starts emulated hosts with a state folder and a working folder of their own."""

    def __init__(self, base, prefix=PREFIX, identity=None):
        self.base = base
        self.folder = base / "work"
        self.folder.mkdir()
        self.state_disk = base / "state/emulate/state.ext4"
        self.program = prefix / HELPERS / "jiffy-emulate"
        self.identity = identity or {}
        self.environment = {**os.environ, "JIFFY_HOME": str(base / "state")}
        self.started = []

    def start(self, *arguments, **given):
        defaults = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder}
        settings = {**defaults, "env": self.environment, **self.identity, **given}
        self.started.append(subprocess.Popen([self.program, "--offline", *arguments], **settings))
        return self.started[-1]

    def run(self, *arguments, feed=None, **given):
        process = self.start(*arguments, stdin=DEVNULL if feed is None else PIPE, **given)
        output, errors = process.communicate(feed, timeout=PATIENCE)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def shell(self, script, *options, **given):
        """The lines that a script prints. It must succeed."""
        result = self.run("--quiet", *options, "--", "sh", "-ec", script, **given)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout.decode().splitlines()

    def start_shell(self, script, *options):
        """Returns once the script has printed "ready"."""
        process = self.start("--quiet", *options, "--", "sh", "-ec", script, stdin=PIPE)
        read_until(process.stdout.fileno(), b"ready\n")
        return process

    def close(self):
        for process in self.started:
            with process:
                process.kill()


@pytest.fixture
def emulator(tmp_path):
    with contextlib.closing(Emulator(tmp_path)) as made:
        yield made


@pytest.fixture
def newcomer():
    """An ordinary user with nothing cached, and a copy of the installation that they can read."""
    identity = ORDINARY_USER if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        base = Path(name)
        shutil.copytree(PREFIX / HELPERS, base / "prefix" / HELPERS)
        with contextlib.closing(Emulator(base, base / "prefix", identity)) as made:
            made.environment = {
                "PATH": "/usr/bin:/bin",
                "HOME": name,
                "JIFFY_LIBEXEC": str(base / "prefix" / HELPERS),
            }
            for folder in (base, made.folder) if identity else ():
                os.chown(folder, identity["user"], identity["group"])
            yield made


def read_until(fd, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([fd], [], [], PATIENCE)[0], seen
        data = os.read(fd, 4096)
        assert data, seen
        seen += data
    return seen


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def process_status(pid):
    """The name, state and parent of a process, or None."""
    with contextlib.suppress(OSError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
        return name, rest.split()[0], int(rest.split()[1])
    return None


def qemu_of(process):
    def find():
        for pid in filter(str.isdigit, os.listdir("/proc")):
            status = process_status(pid)
            if status and status[0].startswith("qemu") and status[2] == process.pid:
                return int(pid)
        return None

    return wait_for(find)


def has_ended(pid):
    status = process_status(pid)
    return not status or status[1] == "Z"


def assert_refused(status, errors, *words):
    assert status == 125
    assert errors.startswith(b"jiffy: ") and errors.count(b"\n") == 1, errors
    for word in words:
        assert word.encode() in errors


def test_streams_are_separate_and_exact_and_the_status_passes(emulator):
    data = os.urandom(4 * MIB)
    result = emulator.run("--quiet", "--", "sh", "-c", "tee /dev/stderr; exit 7", feed=data)
    assert result.returncode == 7
    assert result.stdout == data
    assert result.stderr == data


def test_the_machine_has_what_a_monitor_needs(emulator):
    emulator.environment["GREETING"] = "two\nlines"
    before = time.time()
    lines = emulator.shell(
        """
        echo "$GREETING" "$JIFFY_EMULATED"
        pwd
        cat /sys/module/kvm_amd/parameters/npt
        stat -c %a /dev/kvm /dev/userfaultfd
        stat -f -c %T /sys/fs/cgroup "$JIFFY_HOME" "$TMPDIR"
        ls /sys/class/net
        unshare -Urm sh -ec 'mount -t tmpfs x /mnt; cd /mnt; PATH=$PATH:/sbin pivot_root . .'
        sleep 1000 &
        date +%s
        """
    )
    assert lines[:3] == ["two", "lines 1", str(emulator.folder)]
    assert lines[3:-1] == ["Y", "666", "600", "cgroup2fs", "ext2/ext3", "ext2/ext3", "eth0", "lo"]
    assert before - 1 <= int(lines[-1]) <= time.time() + 1


def test_only_writes_in_kept_folders_last(emulator):
    odd = emulator.base / "a,b path=c\nd"
    odd.mkdir()
    outside = emulator.base / "outside"
    outside.write_text("old\n")
    script = 'echo 1 >here; echo 2 >"$1/there"; echo new >>"$2"; cat "$2"; no-such-program'
    result = emulator.run("--keep", odd, "--", "sh", "-c", script, "sh", odd, outside)
    assert (result.returncode, result.stdout) == (127, b"old\nnew\n")
    assert (emulator.folder / "here").read_text() == "1\n"
    assert (odd / "there").read_text() == "2\n"
    assert outside.read_text() == "old\n"
    notice = f"keeps writes only in {emulator.base}/a,b path=c\\x0ad, {emulator.folder}\n"
    assert notice.encode() in result.stderr


def test_state_lasts_between_calls_and_freed_space_returns(emulator):
    draw = "head -c 16 /dev/urandom | od -An -x; cat /proc/sys/kernel/random/boot_id"
    first = emulator.shell(f'cd "$JIFFY_HOME"; echo kept >note; head -c 96M /dev/zero >big; {draw}')
    assert emulator.state_disk.stat().st_blocks * 512 > 96 * MIB
    second = emulator.shell(f'cd "$JIFFY_HOME"; {draw}; cat note; rm big')
    assert second[2] == "kept"
    assert emulator.state_disk.stat().st_blocks * 512 < 16 * MIB
    assert first[0] != second[0] and first[1] != second[1]


@pytest.mark.long
def test_a_hibernated_server_goes_on_counting_after_a_restart_of_the_host(emulator):
    (emulator.folder / "server").write_text(
        "mkfifo /count; mkdir -p /www/cgi-bin\n"
        "printf '#!/bin/sh\\necho; head -n1 /count' >/www/cgi-bin/n; chmod +x /www/cgi-bin/n\n"
        "httpd -p 127.0.0.1:80 -h /www\n"
        "n=0; while :; do n=$((n + 1)); echo $n >/count; sleep 0.2; done\n"
    )
    ask = "busybox wget -qO- 127.0.0.1:8080/cgi-bin/n"
    boot = "cat /proc/sys/kernel/random/boot_id"
    first = emulator.shell(f"""
        jiffy start --name dev -m 128M -p 8080:80 -- sh -c "$(cat server)" >/dev/null 2>&1
        until {ask} 2>/dev/null; do sleep 1; done; {ask}; jiffy hibernate dev >/dev/null; {boot}""")
    second = emulator.shell(f"jiffy resume dev >/dev/null; {ask}; {ask}; {boot}")
    assert first[:2] + second[:2] == ["1", "2", "3", "4"] and first[2] != second[2]


def test_the_state_disk_is_a_sound_file_system_with_a_journal(emulator):
    emulator.shell('echo kept >"$JIFFY_HOME/note"')
    subprocess.run(["/sbin/e2fsck", "-fn", emulator.state_disk], check=True)
    assert b"has_journal" in subprocess.check_output(["/sbin/dumpe2fs", "-h", emulator.state_disk])


def test_a_second_call_waits_unless_fresh_and_a_kill_loses_nothing_synced(emulator):
    holder = emulator.start_shell('cd "$JIFFY_HOME"; echo safe >note; sync note .; echo ready; cat')
    qemu = qemu_of(holder)
    waiter = emulator.start("--quiet", "--", "sh", "-c", 'cat "$JIFFY_HOME/note"')
    read_until(waiter.stderr.fileno(), b"waiting for another")
    assert emulator.shell('ls "$JIFFY_HOME"', "--fresh") == []
    assert waiter.poll() is None

    holder.kill()
    wait_for(lambda: has_ended(qemu))
    assert waiter.communicate(timeout=PATIENCE)[0] == b"safe\n"
    assert list(emulator.state_disk.parent.iterdir()) == [emulator.state_disk]


def test_signals_reach_the_command(emulator):
    process = emulator.start_shell("trap 'echo caught' USR1; echo ready; while :; do :; done")
    process.send_signal(signal.SIGUSR1)
    read_until(process.stdout.fileno(), b"caught\n")
    process.terminate()
    assert process.wait(PATIENCE) == 128 + signal.SIGTERM


def test_a_reader_that_leaves_ends_the_command(emulator):
    process = emulator.start_shell("echo ready; yes")
    process.stdout.close()
    assert process.wait(PATIENCE) == 128 + signal.SIGPIPE


def test_a_terminal_passes_through_and_redirected_errors_stay_apart(emulator):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    settings = termios.tcgetattr(theirs)
    script = "echo apart >&2; stty size; read line; stty size; echo got $line; exec sleep 1000"
    process = emulator.start(
        *("--quiet", "--", "sh", "-c", script),
        stdin=theirs,
        stdout=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    assert b"apart" not in read_until(ours, b"31 97\r\n")
    termios.tcsetwinsize(ours, (40, 120))
    os.write(ours, b"typed\r")
    assert b"40 120\r\n" in read_until(ours, b"got typed\r\n")
    os.write(ours, b"\x03")
    assert process.communicate(timeout=PATIENCE)[1] == b"apart\n"
    assert process.returncode == 128 + signal.SIGINT
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)


def test_an_ordinary_user_interrupts_the_first_boot_then_boots_once(newcomer):
    process = newcomer.start(
        "true", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    qemu = qemu_of(process)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == -signal.SIGINT
    wait_for(lambda: has_ended(qemu))

    script = 'id -u; id -G; umask; : <>/dev/kvm <>/dev/userfaultfd >"$JIFFY_HOME/a" >made'
    script += ' >"$(mktemp -p /tmp)"'
    expected = subprocess.check_output(["sh", "-c", "id -u; id -G"], **newcomer.identity)
    result = newcomer.run("sh", "-ec", script, umask=0o027)
    assert (result.returncode, result.stdout) == (0, expected + b"0027\n"), result.stderr
    assert b"booting" in result.stderr
    assert (newcomer.folder / "made").stat().st_uid == int(expected.split()[0])

    again = newcomer.run("no-such-program")
    assert again.returncode == 127
    assert b"booting" not in again.stderr


def test_the_death_of_qemu_is_reported(emulator):
    process = emulator.start_shell("echo ready; cat")
    os.kill(qemu_of(process), signal.SIGKILL)
    assert_refused(process.wait(PATIENCE), process.stderr.read(), "QEMU", "Killed")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["needs a command"]),
        (["--nonsense", "true"], ["--nonsense", "--help"]),
        (["--keep"], ["--keep needs a value"]),
        (["--memory", "lots", "true"], ["'lots'", "256M"]),
        (["--memory", "1M", "true"], ["'1M'", "256M"]),
        (["--memory", "18446744073709551617G", "true"], ["512G"]),
        (["--keep", "no\nsuch", "true"], ["no\\x0asuch", "check the path"]),
        (["--keep", "/etc/passwd", "true"], ["not a folder"]),
        (["--keep", "/", "true"], ["cannot keep /"]),
        (["--keep", "/proc/sys", "true"], ["cannot keep /proc/sys"]),
    ],
)
def test_a_bad_option_gets_one_line(emulator, arguments, words):
    result = emulator.run(*arguments)
    assert_refused(result.returncode, result.stderr, *words)


def test_a_missing_qemu_names_its_package(emulator):
    emulator.environment["PATH"] = str(emulator.folder)
    result = emulator.run("true")
    assert_refused(result.returncode, result.stderr, "apt install qemu-system-x86")


def test_help_goes_to_standard_output(emulator):
    result = emulator.run("--help")
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"--fresh" in result.stdout


@pytest.mark.long
def test_256_mib_pass_unchanged(emulator):
    data = os.urandom(256 * MIB)
    result = emulator.run("cat", feed=data)
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data).digest()


@pytest.mark.long
def test_counted_time_repeats(emulator):
    script = """
        echo $JIFFY_EMULATED
        LC_ALL=C bash -c 'time for ((i = 0; i < 20000; i++)); do :; done' 2>&1 | grep real
    """
    first, second = (emulator.shell(script, "--count") for _ in range(2))
    assert first[0] == "counted"
    seconds = [float(lines[1].removeprefix("real\t0m").rstrip("s")) for lines in (first, second)]
    assert seconds[0] == pytest.approx(seconds[1], rel=0.03)


@pytest.mark.long
def test_the_root_is_never_kept_but_shared_memory_is(emulator):
    emulator.shell(f"echo 1 >{emulator.folder}/lost", cwd="/")
    assert not (emulator.folder / "lost").exists()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        emulator.shell("echo 1 >kept", cwd=folder)
        assert Path(folder, "kept").exists()


@pytest.mark.long
def test_a_damaged_saved_machine_is_replaced_and_memory_is_as_asked(emulator):
    emulator.environment["XDG_CACHE_HOME"] = str(emulator.base / "cache")
    emulator.shell("true", "--memory", "512M")
    (saved,) = (emulator.base / "cache/jiffy/booted").iterdir()
    os.truncate(saved, MIB)
    (line,) = emulator.shell("grep MemTotal /proc/meminfo", "--memory", "512M")
    assert 400 << 10 < int(line.split()[1]) < 512 << 10
    assert saved.stat().st_size > MIB


@pytest.mark.long
def test_a_damaged_state_disk_is_named(emulator):
    emulator.state_disk.parent.mkdir(parents=True)
    emulator.state_disk.write_bytes(bytes(4096))
    result = emulator.run("--quiet", "true")
    assert_refused(result.returncode, result.stderr, "state.ext4")
