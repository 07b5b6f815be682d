"""Demanding outside software from a container image, on both kernels.

tests/run has made the image and the tuned kernel. Each lane takes one kernel.
"""

import subprocess
from pathlib import Path

import pytest
from harness import HOUR, PROGRAMS, succeeded, wait_until
from kept import Box, stop_all

pytestmark = [pytest.mark.long, pytest.mark.time_limit(2 * HOUR)]

SCRIPTS = f"--copy={Path(__file__).with_name('workloads')}:/scripts"
PATIENT = "--start-timeout=10m"
CYCLES = 20
KERNELS = [
    pytest.param(("--kernel", PROGRAMS / "vmlinux-tuned"), id="tuned"),
    pytest.param((), id="default", marks=pytest.mark.second_lane),
]


@pytest.fixture(scope="module", params=KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def store(jiffy, workspace):
    home = workspace / "workloads-home"
    subprocess.check_call(["cp", "--recursive", PROGRAMS / "home", home])
    return jiffy.but(home=home)


@pytest.fixture(scope="module")
def machine(store, kernel):
    return store.but(source=("--image=workloads", "--memory=2G", *kernel))


@pytest.fixture(autouse=True)
def leave_nothing_named(store):
    yield
    stop_all(store)
    for entry in store.json("snapshot", "ls"):
        if "@" not in entry["name"]:
            store.output("snapshot", "rm", entry["name"])


def test_gcc_builds_a_project_and_git_commits_it(machine):
    script = r"""set -e
        echo 'int twice(int n) { return 2 * n; }' >twice.c
        echo '#include <stdio.h>' >main.c
        echo 'int twice(int); int main() { printf("%d", twice(21)); }' >>main.c
        echo 'main: main.o twice.o' >Makefile
        make -s -j2 CFLAGS=-O2
        git init -q && git add .
        git -c user.name=a -c user.email=a@example.com commit -qm "$(./main)"
        git fsck && git log --format=%s && git ls-files | wc -l && pwd"""
    assert machine.run_output(script) == "42\n6\n/work\n"


def test_node_runs_a_script(machine):
    script = """
        const fs = require("fs");
        const watcher = fs.watch(".", (_, name) => { console.log(name); watcher.close(); });
        const server = require("http").createServer((_, answer) => answer.end("served"));
        server.listen(0, "localhost", async () => {
            const answer = await fetch(`http://localhost:${server.address().port}`);
            fs.mkdirSync(await answer.text());
            server.close();
            server.closeAllConnections();
        });"""
    assert machine.run_output(["node", "-e", script]) == "served\n"


def count_transactions(box):
    return int(box.output("psql -At -c 'SELECT count(*) FROM pgbench_history'", "--user=postgres"))


def assert_goes_on_consistently(box, before):
    first = count_transactions(box)
    assert first >= before
    wait_until(lambda: count_transactions(box) > first)
    assert box.output("/scripts/database.sh audit", "--user=postgres").split() == ["t", "3"]
    box.stop()


def test_postgresql_answers_in_each_clone_and_forks_under_load(machine):
    first = Box.start(machine, SCRIPTS)
    first.output("install --directory --owner=postgres /run/postgresql")
    first.output("/scripts/database.sh start", "--user=postgres")
    saved = first.checkpoint("database")
    first.stop()

    claim = "psql -qAt -c 'CREATE TABLE mine ()' -c 'SELECT count(*) FROM pgbench_accounts'"
    for _ in range(5):
        assert saved.run_output(claim, "--user=postgres", PATIENT) == "100000\n"

    parent = Box.start(saved, PATIENT)
    parent.output("/scripts/database.sh load", "--detach", "--user=postgres")
    before = wait_until(lambda: count_transactions(parent))
    child = parent.fork()
    machine.output("pause", parent.name)
    assert_goes_on_consistently(child, before)
    machine.output("resume", parent.name)
    assert_goes_on_consistently(parent, before)


def test_podman_runs_two_containers_that_talk_over_a_bridge(machine):
    output = machine.run_output(["/scripts/containers.sh"], SCRIPTS)
    assert output == "from the other container\noverlay\n"


def test_chromium_renders_a_page(machine):
    output = machine.run_output(["/scripts/browser.sh"], SCRIPTS, "--user=nobody")
    assert ">42 in 50 pixels</p>" in output
    assert output.endswith("\n123456\n")


@pytest.mark.parametrize("mode", ["auto", "uffd", "mmap"])
def test_a_guest_with_5_gib_keeps_a_pattern_above_4_gib(five_gib, mode):
    highest = five_gib.run_output("probe check /dev/shm/data 16", f"--restore={mode}")
    assert int(highest) > 4 << 30


@pytest.fixture(scope="module")
def five_gib(jiffy, kernel):
    setup = "probe fill /dev/shm/data 16"
    yield jiffy.create("five", "--image=probe", "--memory=5G", *kernel, "--setup", setup)
    jiffy.output("snapshot", "rm", "five")


def cycle(box, name, mode):
    saved = box.checkpoint(name)
    box.stop()
    restored = Box.start(saved, f"--restore={mode}", PATIENT)
    saved.output("snapshot", "rm", name)
    return restored


def test_loads_find_no_error_across_checkpoints_and_the_disk_stays_clean(store, kernel):
    box = Box.start(store.but(source=("--image=workloads", "--cpus=4", *kernel)), SCRIPTS, PATIENT)
    box.output("/scripts/stress.sh start && /scripts/stress.sh round")
    for mode in ("auto", "uffd", "mmap"):
        for number in range(CYCLES):
            box = cycle(box, f"cycle-{number}", mode)
        box.output("/scripts/stress.sh round", "--timeout=10m")

    result = box.call("/scripts/stress.sh finish")
    assert succeeded(result) == "0\n0\n", result.stderr.decode()
    assert b"successful run completed" in result.stderr
    box.output("busybox mount -o remount,ro /dev/vda / && echo 1 >/proc/sys/vm/drop_caches")
    box.output("e2fsck -fn /dev/vda")


@pytest.mark.parametrize(
    "name", ["select", "mmap", "os", "threading", "signal", "socket", "subprocess"]
)
def test_cpythons_own_tests_pass(machine, name):
    """With a warm heap. One hangs if filling 16 MiB takes over a second, as it may if emulated."""
    keep_heap = ("-eMALLOC_MMAP_MAX_=0", "-eMALLOC_TRIM_THRESHOLD_=1000000000")
    start = "b'x' * (96 << 20); from test.libregrtest import main; main()"
    command = ["python3", "-c", start, "--verbose3", "--timeout=3000", f"test_{name}"]
    result = machine.run(command, *keep_heap)
    assert b"Tests result: SUCCESS" in result.stdout, (result.stdout + result.stderr)[
        -9000:
    ].decode()
