"""run_code with the whole standard library, numpy and matplotlib; and the examples."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS

pytestmark = [pytest.mark.long, pytest.mark.second_lane, pytest.mark.time_limit(1200)]

EXAMPLES = Path(__file__).parents[3] / "sdk/python/examples"
MODULES = ["random", "ssl", "uuid", "tempfile", "numpy", "matplotlib.pyplot as plt"]
DRAW = """(random.random(), float(numpy.random.rand()), str(uuid.uuid4()), ssl.RAND_bytes(16),
           tempfile.mktemp())"""


@pytest.fixture(scope="module")
def used(jiffyvm):
    """Each generator has been drawn from before this snapshot."""
    jiffyvm.images.add("science", PROGRAMS / "science.ext4")
    with jiffyvm.Sandbox("science", modules=MODULES) as box:
        box.run_code(DRAW).check()
        with box.checkpoint() as snapshot:
            yield snapshot


def distinct(jiffyvm, snapshot, clones):
    with jiffyvm.Pool(snapshot, 1) as pool:
        draws = [eval(pool.run_code(DRAW).check().value) for _ in range(clones)]
    return [len(set(column)) for column in zip(*draws, strict=True)]


def test_twenty_clones_draw_twenty_values_from_each_generator(jiffyvm, used):
    assert distinct(jiffyvm, used, 20) == [20] * 5


def test_without_the_hook_they_would_repeat(jiffyvm, used):
    with jiffyvm.Sandbox(used) as box:
        box.files.remove("/etc/jiffy/on-clone.d")
        box.run_code(DRAW).check()
        assert distinct(jiffyvm, box.checkpoint(), 2) == [1, 1, 2, 1, 1]  # uuid4 asks the kernel


def test_figures_come_once_each_and_in_order(jiffyvm, used):
    code = """
plt.figure(figsize=(2, 1)); plt.plot([1, 2]); plt.show()
figure = plt.figure(figsize=(1, 2)); plt.plot([2, 1])
figure"""
    with jiffyvm.Sandbox(used) as box:
        ran = box.run_code(code).check()
        assert [image[:8] for image in ran.images] == [b"\x89PNG\r\n\x1a\n"] * 2
        sizes = [struct.unpack(">II", image[16:24]) for image in ran.images]
        assert [width > height for width, height in sizes] == [True, False]
        assert ran.stderr == ""
        assert box.run_code("plt.plot([1]); 1 / 0").images == box.run_code("1").images == []


def test_code_may_await_and_use_other_processes(jiffyvm, used):
    code = """
import asyncio, multiprocessing
def square(n): return n * n
with multiprocessing.Pool(1) as pool: squares = pool.map(square, [2, 3])
await asyncio.sleep(0, squares)"""
    with jiffyvm.Sandbox(used) as box:
        assert box.run_code(code).check().value == "[4, 9]"


@pytest.mark.usefixtures("used")
def test_the_examples_run():
    def lines(name):
        command = [sys.executable, EXAMPLES / name, "science"]
        return subprocess.check_output(command, text=True).splitlines()

    loop = lines("tool_loop.py")
    assert loop[-1] == "3383.5" and any(line.startswith("NameError") for line in loop)
    starts, ends = zip(
        *(eval(line.partition(":")[2]) for line in lines("rollouts.py")), strict=True
    )
    assert (len(set(starts)), len(set(ends))) == (1, 4)


def test_a_process_pool_runs_a_cells_function_where_fork_is_not_the_default(jiffyvm, used):
    """As from Python 3.14 on, which Debian has in no release yet."""
    code = """import concurrent.futures, multiprocessing
def double(x): return 2 * x
with multiprocessing.Pool(1) as pool, concurrent.futures.ProcessPoolExecutor(1) as executor:
    print(pool.map(double, [1, 2]), *executor.map(double, [3]))"""
    ask = ["python3", "-c", "import multiprocessing as m; print(m.get_start_method())"]
    with jiffyvm.Sandbox(used) as box:
        path = "/usr/lib/python3.11/multiprocessing/context.py"
        text = box.files.read(path)
        box.files.write(path, text.replace("contexts['fork'])", "contexts['forkserver'])"))
        assert box.run(ask).stdout == "forkserver\n"
        box.run_code("import os; os._exit(0)")  # for an interpreter that has yet to import it
        assert box.run_code(code, timeout=200).check().stdout == "[2, 4] 6\n"


def test_a_data_frame_arrives_as_a_table(jiffyvm, used):
    with jiffyvm.Sandbox(used) as box:
        ran = box.run_code("import pandas; pandas.DataFrame({'a<': [1, 2]})").check()
    assert "<th>a&lt;</th>" in ran.rich.html and "<td>2</td>" in ran.rich.html
