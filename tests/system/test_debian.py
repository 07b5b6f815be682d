"""A Debian root disk from mmdebstrap, which tests/run has made with make_debian."""

import zlib

import pytest
from harness import PROGRAMS, finish

pytestmark = pytest.mark.second_lane

ANSWER = ["python3", "-c", "print(6*7)"]


@pytest.fixture(scope="module")
def debian(jiffy, workspace):
    made = jiffy.but(home=workspace / "debian-home", source=("--image", "debian"))
    made.output("image", "import", "debian", PROGRAMS / "debian.ext4")
    return made


@pytest.fixture(scope="module")
def first_runs(debian):
    """The results of two first runs at once."""
    processes = [debian.start(*debian.run_arguments(ANSWER)) for _ in range(2)]
    return [finish(process) for process in processes]


def checksums(home):
    files = (path for path in home.glob("snapshots/*/*"))
    return {path: zlib.crc32(path.read_bytes()) for path in files}


def test_python_runs_in_a_clone(first_runs):
    assert [(result.returncode, result.stdout) for result in first_runs] == [(0, b"42\n")] * 2


def test_two_first_runs_at_once_make_one_snapshot(debian, first_runs):
    assert sum(result.stderr.count(b"booting") for result in first_runs) == 1
    assert [entry["name"] for entry in debian.json("snapshot", "ls")] == ["debian@1x512M"]
    assert list((debian.home / "tmp").iterdir()) == []


@pytest.mark.usefixtures("first_runs")
def test_what_a_clone_writes_reaches_neither_the_next_nor_the_snapshot(debian):
    before = checksums(debian.home)
    write = "echo new >/new; echo changed >/etc/issue; sync; cat /new /etc/issue"
    assert debian.run_output(write) == "new\nchanged\n"
    result = debian.run("echo 1 >/proc/sys/vm/drop_caches; [ ! -e /new ] && cat /etc/issue")
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.startswith(b"Debian")
    assert before
    assert checksums(debian.home) == before
