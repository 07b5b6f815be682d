"""run_code, in a guest that has only python3-minimal."""

import asyncio

import pytest
from harness import PROGRAMS

pytestmark = [pytest.mark.long, pytest.mark.second_lane]  # .ci/run runs these all the same


@pytest.fixture(scope="module")
def minimal(jiffyvm):
    def setup(box):
        box.files.write("/tmp/helper.py", "ANSWER = 42")
        box.run_code("import os; os.chdir('/tmp')")

    jiffyvm.images.add("minimal", PROGRAMS / "debian.ext4")
    modules = ["helper as h", "random"]
    with jiffyvm.Snapshot.create(
        "warm", "minimal", setup=setup, modules=modules, memory="192M"
    ) as snapshot:
        yield snapshot


@pytest.fixture(scope="module")
def box(jiffyvm, minimal):
    with jiffyvm.Sandbox(minimal) as box:
        yield box


def test_output_value_and_state(box):
    pieces = []
    code = (
        "import sys\nx = h.ANSWER\nprint('é')\nos.write(2, b'\\xff')\nos.system('echo child')\n[x]"
    )
    ran = box.run_code(code, on_output=pieces.append)
    assert (ran.value, ran.stdout, ran.stderr_bytes, ran.ok) == (
        "[42]",
        "é\nchild\n",
        b"\xff",
        True,
    )
    assert b"".join(piece.data for piece in pieces if piece.stream == "stdout") == ran.stdout_bytes
    assert box.run_code("x += 1").value is None
    assert box.run_code(f"# {'long ' * 50000}\n'v' * 9000 + str(x)").value == repr(
        "v" * 9000 + "43"
    )


def test_a_folder_and_variables_are_for_one_call(box):
    code = "os.getcwd(), os.getenv('A')"
    assert box.run_code(code, cwd="/etc", env={"A": "b=c"}).value == "('/etc', 'b=c')"
    assert box.run_code(code).value == "('/tmp', None)"


def test_a_traceback_has_the_codes_own_frames(jiffyvm, box):
    box.run_code("def fail():\n    raise KeyError('k')")
    ran = box.run_code("print('before')\nfail()")
    assert (ran.stdout, ran.error.name, ran.error.message) == ("before\n", "KeyError", "'k'")
    frames = [(frame.line, frame.function, frame.source) for frame in ran.error.frames]
    assert frames == [(2, "<module>", "fail()"), (2, "fail", "raise KeyError('k')")]
    assert ran.error.traceback.endswith("KeyError: 'k'\n") and "jiffy" not in ran.error.traceback
    with pytest.raises(jiffyvm.CodeError, match="KeyError"):
        ran.check()
    wrong = box.run_code("1\nif x").error
    assert (wrong.name, wrong.frames[-1].line, wrong.frames[-1].source) == (
        "SyntaxError",
        2,
        "if x",
    )
    assert box.run_code("raise SystemExit(2)").error.name == "SystemExit"


def test_a_time_out_or_a_cancellation_interrupts_the_code_and_keeps_the_state(jiffyvm, box):
    ran = box.run_code("kept = 1\nwhile True: pass", timeout=2)
    assert (ran.timed_out, ran.state_lost, ran.error.name) == (True, False, "KeyboardInterrupt")

    async def cancel():
        ready = asyncio.Event()
        code = "print()\nwhile True: pass"
        task = asyncio.create_task(box._core.run_code(code, on_output=lambda _: ready.set()))
        await ready.wait()
        behind = await box._core.run_code("kept = 'overtaken'", timeout=0.2)
        assert (behind.timed_out, behind.error, task.done()) == (True, None, False)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert box.run_code("kept", timeout=60).value == "1"


def test_pooled_calls_share_neither_state_nor_luck(jiffyvm, minimal):
    code = "seen = 'seen' in dir(); seen, random.random()"
    with jiffyvm.Pool(minimal, 1) as pool:
        first, second = (eval(pool.run_code(code).check().value) for _ in range(2))
    assert (first[0], second[0]) == (False, False) and first[1] != second[1]


def test_an_interpreter_that_ends_is_replaced_with_its_modules(jiffyvm, minimal):
    stubborn = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"
    with jiffyvm.Sandbox(minimal) as box:
        box.run_code("gone = 1")
        ran = box.run_code("print('last'); os._exit(0)")
        assert (ran.state_lost, ran.ok, ran.stdout) == (True, False, "last\n")
        assert box.run_code("'gone' in dir(), random.__name__").value == "(False, 'random')"
        ran = box.run_code(stubborn, timeout=10)
        assert (ran.timed_out, ran.state_lost) == (True, True)
        ran = box.run_code("os = __import__('os'); os.getpid()")
        assert (ran.ok, ran.restarted) == (True, False)
        box.run(f"kill -9 {ran.value}").check()
        assert [box.run_code("1").restarted for _ in range(2)] == [True, False]


def test_a_failure_is_reported_even_if_it_cannot_be_described(jiffyvm, minimal):
    with jiffyvm.Sandbox(minimal) as box:
        ran = box.run_code("import traceback; del traceback.TracebackException; 1 / 0")
    assert (ran.ok, ran.error.name) == (False, "ZeroDivisionError")


def test_code_that_meddles_leaves_the_interpreter_working(jiffyvm, minimal):
    meddlings = [
        "import os\nif os.fork(): os.wait()",
        "import sys; sys.stdout.close(); sys.stderr = None",
        "os.close(1); os.close(2)",
        "import socket; socket.setdefaulttimeout(0.01)",
        "class Odd(Exception):\n def __str__(self): raise self\nraise Odd",
        "def deep(): deep()\ndeep()",
        "input()",
        "__builtins__ = {}",
    ]
    with jiffyvm.Sandbox(minimal) as box:
        for code in meddlings:
            assert not box.run_code(code, timeout=60).state_lost, code
            assert box.run_code("1 + 1", timeout=60).value == "2", code


def test_a_fork_amid_a_call_is_reseeded(jiffyvm, minimal):
    code = """print()
while not os.path.exists('/go'): os.system('sleep 1')
open('/drawn.part', 'w').write(str(random.random())); os.rename('/drawn.part', '/drawn')"""
    draw, drawn = "touch /go; until cat /drawn; do sleep 1; done", []

    def fork(_output):
        with box.checkpoint() as busy:
            for _ in range(2):
                with jiffyvm.Sandbox(busy) as child:
                    drawn.append(float(child.run(draw, timeout=120).stdout))
        box.files.write("/go", "")

    with jiffyvm.Sandbox(minimal) as box:
        box.run_code(code, on_output=fork).check()
    assert len(set(drawn)) == 2


@pytest.mark.time_limit(900)
@pytest.mark.usefixtures("minimal")
def test_a_plain_image_gets_an_interpreter_on_first_use(jiffyvm):
    pieces = []
    with jiffyvm.Pool("minimal", 1) as pool:
        assert pool.run_code("6 * 7", on_output=pieces.append).value == "42"
        assert pool.run("pidof python3 || cat /proc/[0-9]*/comm").stdout.count("python3") == 1
    assert pieces == []
    with pytest.raises(jiffyvm.SetupError, match="No module named 'absent'"):
        jiffyvm.Sandbox("minimal", modules="absent")


FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path, target=None):
        if name == "mapped":
            return importlib.util.spec_from_file_location(name, "/elsewhere/code.py")
sys.meta_path.append(Finder)
"""


def test_what_is_installed_meanwhile_is_imported_as_by_a_new_python(jiffyvm, minimal):
    with jiffyvm.Sandbox(minimal) as box:
        places = "import site; print(site.getusersitepackages(), site.getsitepackages()[0])"
        own, shared = box.run_code(places).stdout.split()
        files = {
            f"{own}/twice.py": "X = 'own'",
            f"{shared}/twice.py": "X = 'shared'",
            f"{shared}/by_path.pth": "/src\n",
            "/src/editable.py": "X = 'editable'",
            f"{shared}/by_finder.pth": "import finder\n",
            f"{shared}/finder.py": FINDER,
            "/elsewhere/code.py": "X = 'mapped'",
        }
        for path, text in files.items():
            box.files.write(path, text)
        code = "import mapped, twice, editable; print(mapped.X, twice.X, editable.X)"
        expected = box.run(["python3", "-c", code]).check().stdout
        assert box.run_code(code).check().stdout == expected == "mapped own editable\n"


def test_memory_is_named_only_when_that_ended_the_interpreter(jiffyvm, minimal):
    with jiffyvm.Sandbox(minimal) as box:
        hog = box.run_code("held = []\nwhile True: held.append(b'x' * (8 << 20))")
        with pytest.raises(jiffyvm.CodeError, match="ran out of memory"):
            hog.check()
        crash = box.run_code("import os, time; time.sleep(0.1); os.abort()")
        assert [(ran.state_lost, ran.oom_killed) for ran in (hog, crash)] == [
            (True, True),
            (True, False),
        ]


def test_a_value_comes_in_each_form_that_it_offers(box):
    code = """
class Rich:
    def __repr__(self): return "plain"
    def _repr_html_(self): return "<b>" + "é" * 9000
    def _repr_markdown_(self): return "**b**", {"some": "metadata"}
    def _repr_svg_(self): return None
    def _repr_json_(self): return '{"a": 1}'
    def _repr_latex_(self): raise ValueError("broken")
    def _repr_png_(self): return b"png"
class Bundle:
    def _repr_mimebundle_(self, **_): return {"image/svg+xml": "<svg/>", "text/latex": "$x$"}
display(Bundle(), 5)
Rich()"""
    ran = box.run_code(code).check()
    bundle, five, value = ran.displays
    assert (bundle.svg, bundle.latex, five.text, five.is_value) == ("<svg/>", "$x$", "5", False)
    assert value is ran.rich and ran.value == value.text == "plain" and ran.images == [value.png]
    assert (value.html, value.markdown) == ("<b>" + "é" * 9000, "**b**")
    assert (value.json, value.svg, value.latex) == ('{"a": 1}', None, None)
    assert "_repr_latex_ failed" in ran.stderr
    assert box.run_code("Rich").rich.html is box.run_code("pass").rich.text is None


def test_a_context_has_variables_of_its_own_and_is_reseeded_in_a_fork(jiffyvm, minimal):
    with jiffyvm.Sandbox(minimal) as box:
        box.run_code("import random; own = 1", context="a").check()
        assert box.run_code("own").error.name == "NameError"
        with box.fork() as child:
            draws = {
                each.run_code("own, random.random()", context="a").check().value
                for each in (box, child)
            }
        assert len(draws) == 2
        box.close_context("a")
        again = box.run_code("own", context="a")
        assert again.error.name == "NameError" and not again.restarted
