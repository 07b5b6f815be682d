"""The Python package in clean virtual environments: from its wheel, and from a git URL.

What is installed is the last commit. The README's example runs on each one's own emulated host.
"""

import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from test_install import EMULATOR, ROOT, run

pytestmark = pytest.mark.long

IMAGE = EMULATOR.parents[2] / "tests/system/debian.ext4"


@pytest.fixture(scope="module")
def base():
    with tempfile.TemporaryDirectory(prefix="jiffy-wheel-") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def wheel(base):
    run("git", "clone", "--depth=1", ROOT.as_uri(), base / "clone")
    run("/usr/bin/python3", "-m", "venv", base / "builder")
    run(base / "builder/bin/pip", "wheel", "--no-deps", "--wheel-dir", base, base / "clone")
    shutil.rmtree(base / "clone")
    (made,) = base.glob("*.whl")
    return made


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, base):
    folder = base / request.param
    run("/usr/bin/python3", "-m", "venv", folder)
    is_wheel = request.param == "wheel"
    source = request.getfixturevalue("wheel") if is_wheel else f"git+{ROOT.as_uri()}"
    run(folder / "bin/pip", "install", source)
    return folder / "bin"


def test_the_wheel_holds_one_package_for_every_later_python(wheel):
    assert re.fullmatch(r"jiffyvm-[\d.]+-cp311-abi3-linux_x86_64\.whl", wheel.name)
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"jiffyvm"}
    assert {"jiffyvm/py.typed", "jiffyvm/copyright"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".c", ".a", ".h"))]


def test_the_readme_example_prints_what_it_says(programs, tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```$", (ROOT / "README.md").read_text(), re.M | re.S)
    (tmp_path / "example.py").write_text(code)
    script = '"$0/jiffy" image import python "$1" >&2 && "$0/python" example.py'
    emulate = [programs / "jiffy", "emulate", "--fresh", "--offline", "--"]
    printed = run(*emulate, "sh", "-c", script, programs, IMAGE, folder=tmp_path)
    assert printed.splitlines() == re.findall(r"print\(.*  # (.*)", code) != []


def test_a_missing_extra_is_named(programs):
    for command, extra in [
        (["jiffy-mcp"], "[mcp]"),
        (["python", "-c", "import jiffyvm.ray"], "[ray]"),
    ]:
        result = subprocess.run(
            [programs / command[0], *command[1:]], capture_output=True, text=True
        )
        assert result.returncode != 0 and extra in result.stderr
