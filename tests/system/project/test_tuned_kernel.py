"""Folders with the other kernel."""

import shutil

import pytest
from harness import PROGRAMS
from project import make_tree

pytestmark = [pytest.mark.second_lane, pytest.mark.long]


def test_each_mode_works(ordinary, repo, folder):
    kernel, out = shutil.copy(PROGRAMS / "vmlinux-tuned", folder), make_tree(folder / "out")
    clones = ordinary.create("tuned-folders", "--image=probe", f"--kernel={kernel}")
    mounts = [f"-v{repo}:/ro:ro", f"-v{repo}:/overlay:overlay", f"-v{out}:/out"]
    clones.run_output(
        "mv /overlay/src /overlay/lib; cat /ro/README /overlay/lib/* >/out/all", *mounts
    )
    assert (out / "all").read_text() == "hello\na\nb\n"
