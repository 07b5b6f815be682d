"""The relay and the helper together, with this machine's kernel as the guest."""

import ctypes
import errno
import mmap
import os
import random
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
from served import PROGRAMS, Served
from world import cut_off

pytestmark = pytest.mark.long
MNT_DETACH = 2


class Mounted:
    def __init__(self, folder):
        self.host, self.guest, self.address = folder / "host", folder / "guest", folder / "socket"
        self.host.mkdir()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.address))
            listener.listen()
            self.relay = subprocess.Popen([PROGRAMS / "relay"], stdin=listener)
        self.connect()

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.address))
        self.served = Served(connection, f"{self.host}:{self.guest}")
        self.served.await_guest()

    def reconnect(self):
        """As after a fork."""
        assert self.served.finish() == ""
        self.connect()


@pytest.fixture(scope="session")
def own_namespaces():
    cut_off()


@pytest.fixture
def mounted(own_namespaces, tmp_path):
    made = Mounted(tmp_path)
    yield made
    with made.relay:
        made.relay.kill()
    ctypes.CDLL(None).umount2(bytes(made.guest), MNT_DETACH)
    assert made.served.finish() == ""


def describe(top):
    def one(path):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            return status.st_mode
        return (
            status.st_mode,
            status.st_nlink,
            path.readlink() if path.is_symlink() else hash(path.read_bytes()),
        )

    return {
        Path(folder, name).relative_to(top): one(Path(folder, name))
        for folder, folders, files in os.walk(top)
        for name in folders + files
    }


def write_at(path, offset, data, flags):
    fd = os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o644)
    os.pwrite(fd, data, offset)
    os.close(fd)


def write_mapped(path, data):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[: len(data)] = data[: len(memory)]


def choose_operation(chance):
    def name():
        return Path(*chance.choices("abcd", k=chance.choice([1, 1, 2, 2, 3])))

    one, other, data = name(), name(), chance.randbytes(chance.choice([1, 5000, 200000]))
    size, flags = (
        chance.randrange(300000),
        chance.choice([0, 0, os.O_APPEND, os.O_TRUNC, os.O_EXCL]),
    )
    return chance.choice(
        [
            lambda top: write_at(top / one, size, data, flags),
            lambda top: write_at(top / one, size, data, flags),
            lambda top: write_mapped(top / one, data),
            lambda top: os.truncate(top / one, size),
            lambda top: (top / one).read_bytes(),
            lambda top: sorted(os.listdir(top / one)),
            lambda top: (top / one).chmod(0o700 | size & 0o77),
            lambda top: (top / one).mkdir(),
            lambda top: (top / one).rmdir(),
            lambda top: (top / one).unlink(),
            lambda top: os.rename(top / one, top / other),
            lambda top: os.link(top / one, top / other / "link", follow_symlinks=False),
            lambda top: (top / one).symlink_to(other.name),
        ]
    )


def outcome(operation, top):
    try:
        return operation(top)
    except OSError as error:
        return errno.errorcode[error.errno]
    except ValueError:  # an empty file cannot be mapped
        return None


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_do_what_they_do_on_a_disk(mounted, tmp_path, seed):
    chance, model = random.Random(seed), tmp_path / "model"
    model.mkdir()
    for step in range(3000):
        operation = choose_operation(chance)
        assert outcome(operation, mounted.guest) == outcome(operation, model), step
        if step % 500 == 499:
            assert describe(mounted.guest) == describe(model) == describe(mounted.host)
            mounted.reconnect()


def test_random_changes_on_the_host_show_in_the_guest(mounted):
    chance = random.Random(0)
    for _ in range(100):
        for _ in range(chance.choice([1, 30])):
            outcome(choose_operation(chance), mounted.host)
        deadline = time.monotonic() + 10
        while outcome(describe, mounted.guest) != describe(mounted.host):
            assert time.monotonic() < deadline or describe(mounted.guest) == describe(mounted.host)


def test_open_files_outlast_their_names_and_their_helper(mounted):
    (mounted.host / "read").write_text("old")
    (mounted.guest / "log").touch()  # the first close waits for the relay, and starting one closes
    with (mounted.guest / "read").open() as reader, (mounted.guest / "log").open("a") as writer:
        mounted.reconnect()
        (mounted.guest / "read").unlink()
        (mounted.guest / "log").rename(mounted.guest / "renamed")
        print("line", file=writer, flush=True)
        assert reader.read() == "old"
    assert describe(mounted.host) == {Path("renamed"): (0o100644, 1, hash(b"line\n"))}


def test_memory_stays_bounded_at_100000_files(mounted):
    for number in range(100000):
        folder = mounted.host / str(number % 1000 if number % 2 else "large")
        folder.mkdir(exist_ok=True)
        (folder / f"file-{number}").touch()
    listed = subprocess.check_output(["find", mounted.guest, "-type", "f", "-size", "0"])
    assert listed.count(b"\n") == 100000

    def peak_kib(process):
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0])

    assert peak_kib(mounted.served.process) < 8 << 10
    assert peak_kib(Path("/proc", str(mounted.relay.pid))) < 64 << 10
