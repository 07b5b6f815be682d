"""What an earlier release stored, and programs that were written for it, work with today's build.

Each release in tests/releases/released.txt is built from git's history and fills a state folder.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, Jiffy, assert_refused, succeeded
from kept import Box, stop_all

pytestmark = [pytest.mark.long, pytest.mark.time_limit(900)]

RELEASES = re.findall(
    r"^\w+", (Path(__file__).parents[2] / "releases/released.txt").read_text(), re.M
)

# A file on the disk, one in memory, and a process that answers with what only it holds.
SETUP = """
echo disk >/on-disk; echo memory >/dev/shm/in-memory; mkfifo /dev/shm/ask; sync
(held=process; while :; do echo $held >/dev/shm/ask; sleep 0.2; done) >/dev/null 2>&1 &
"""
# Reading past the guest's cache shows that the stored disk is whole too.
RECALL = "dd if=/on-disk iflag=direct status=none; cat /dev/shm/in-memory; head -n 1 /dev/shm/ask"
RECALLED = "disk\nmemory\nprocess\n"

STORE_WARM_INTERPRETER = """
import jiffyvm, sys
assert jiffyvm.__file__.startswith(sys.argv[1])
setup = lambda box: box.run_code("kept = 41").check()
jiffyvm.Snapshot.create("warm", "python", setup=setup, modules=["random"], memory="192M").close()
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return BUILD / "tests/releases" / request.param


def run_program(jiffy, *command, **settings):
    environment = {**jiffy.environment, **settings}
    return succeeded(subprocess.run(command, env=environment, capture_output=True))


def store_everything(old, installed):
    old.output("image", "import", "python", PROGRAMS / "python.ext4")
    clones = old.create("plain", "--memory=128M", f"--setup={SETUP}")
    old.output("volume", "create", "notes")
    clones.run_output("echo volume >/v/note", "--volume=notes:/v")

    parent = Box.start(clones, "--name=kept")
    parent.output("echo parent >/lineage")
    child = parent.fork()
    child.output("echo child >>/lineage")
    child.checkpoint("forked")
    child.stop()
    old.output("snapshot", "export", "forked", old.home / "forked.export")
    run_program(old, sys.executable, "-c", STORE_WARM_INTERPRETER, installed, PYTHONPATH=installed)


@pytest.fixture(scope="module")
def upgraded(release, jiffy, workspace):
    """Today's Jiffy, in a state folder that the release has filled. Its keeper still runs."""
    package, home = release / "installed/jiffyvm", workspace / f"home-{release.name}"
    old = Jiffy(package, home, package / "libexec/jiffy")
    store_everything(old, package.parent)
    yield jiffy.but(home=home)
    stop_all(old)


def clones_of(jiffy, snapshot):
    return jiffy.but(source=("--snapshot", snapshot))


@pytest.mark.parametrize("name", ["plain", "forked", "warm"])
def test_each_snapshot_is_intact(upgraded, name):
    assert upgraded.output("snapshot", "verify", name) == f"{name} is intact\n"


@pytest.mark.parametrize("mode", ["auto", "uffd", "mmap"])
def test_a_snapshot_runs(upgraded, mode):
    assert clones_of(upgraded, "plain").run_output(RECALL, f"--restore={mode}") == RECALLED


def test_a_forked_checkpoint_runs_and_forks_again(upgraded):
    box = Box.start(clones_of(upgraded, "forked"))
    box.output("echo today >>/lineage")
    assert box.fork().output(f"{RECALL}; cat /lineage") == f"{RECALLED}parent\nchild\ntoday\n"


def test_an_export_is_imported_and_runs(upgraded):
    upgraded.output("snapshot", "import", "imported", upgraded.home / "forked.export")
    printed = clones_of(upgraded, "imported").run_output(f"{RECALL}; cat /lineage")
    assert printed == f"{RECALLED}parent\nchild\n"


def test_a_volume_is_read_and_written(upgraded):
    clones = clones_of(upgraded, "plain")
    clones.run_output("echo today >>/v/note", "--volume=notes:/v")
    assert clones.run_output("cat /v/note", "--volume=notes:/v:ro") == "volume\ntoday\n"


def test_an_agent_that_knows_no_folders_is_refused_one(upgraded, folder):
    assert_refused(clones_of(upgraded, "plain").run("true", f"-v{folder}:/work"), "no folders")


def test_a_copy_that_an_old_agent_cannot_make_changes_nothing(upgraded, folder):
    box = Box.start(clones_of(upgraded, "plain"))
    box.output("mkdir /tree; touch /tree/wanted /tree/unwanted")
    (folder / "own").touch()
    for option in ("--exclude=un*", "--delete"):
        result = upgraded.call("cp", option, f"{box.name}:/tree/.", folder)
        assert_refused(result, "make the snapshot again")
    assert [path.name for path in folder.iterdir()] == ["own"]
    box.stop()


def test_a_warm_interpreter_runs_code_and_is_reseeded(upgraded):
    program = """
import jiffyvm
with jiffyvm.Pool("warm", size=1) as pool:
    for _ in range(2):
        print(pool.run_code("print(kept + 1, random.random(), end='')").check().stdout)
"""
    first, second = map(
        str.split, run_program(upgraded, sys.executable, "-c", program).splitlines()
    )
    assert first[0] == second[0] == "42"
    assert first[1] != second[1]


def test_a_kept_sandbox_is_listed_used_forked_and_stopped(upgraded, release, folder):
    box = Box(upgraded, "kept")
    assert (box.monitor / "exe").readlink().is_relative_to(release)
    assert box.output(RECALL) == RECALLED
    upgraded.output("cp", "kept:/lineage", folder)
    assert (folder / "lineage").read_text() == "parent\n"
    assert box.fork().output(f"{RECALL}; cat /lineage") == f"{RECALLED}parent\n"
    box.stop()
    assert "kept" not in [entry["name"] for entry in upgraded.json("ps")]


def test_an_image_boots(upgraded):
    assert upgraded.run_output(["python3", "-c", "print(6 * 7)"], "--image=python") == "42\n"


@pytest.mark.parametrize("program", ["pool-built-then", "pool-built-today"])
def test_its_c_example_runs_with_todays_library(upgraded, release, program):
    libraries = upgraded.prefix / "lib"
    printed = run_program(upgraded, release / program, "echo hi; exit 3", LD_LIBRARY_PATH=libraries)
    assert printed == "hi\n[exit 3]\n"


def test_its_python_examples_run_with_todays_package(upgraded, release):
    readme = (release / "source/README.md").read_text()
    (code,) = re.findall(r"^```python\n(.*?)^```$", readme, re.M | re.S)
    promised = re.findall(r"print\(.*  # (.*)", code)
    assert run_program(upgraded, sys.executable, "-c", code).splitlines() == promised != []

    examples = (release / "source/sdk/python/examples").glob("*.py")
    printed = {path.name: run_program(upgraded, sys.executable, path) for path in examples}
    assert "NameError" in printed["tool_loop.py"]
    assert printed["tool_loop.py"].endswith("3383.5\n")
    assert len(set(printed["rollouts.py"].splitlines())) == 4
