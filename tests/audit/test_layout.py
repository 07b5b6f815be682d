"""The check of the layout, on trees that break each of its rules."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / ".ci/layout"


def faults(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    result = subprocess.run([CHECK, *files], cwd=folder, capture_output=True, text=True)
    assert (result.returncode != 0) == bool(result.stderr)
    return result.stderr.splitlines()


@pytest.mark.parametrize(
    ("source", "allowed", "forbidden"),
    [
        ("common/io.c", "common/clock.h", "jailer/jail.h"),
        ("vmm/main.c", "devices/block.h", "host/library/vm/monitor.h"),
        ("guest/agent/main.c", "common/wire/agent.h", "vmm/vm.h"),
        ("host/helpers/import/main.c", "jailer/jail.h", "host/library/store/store.h"),
        ("host/library/untrusted/frame.c", "snapshot/stream.h", "host/library/store/draft.h"),
        ("host/keeper/main.c", "host/library/kept/keeper.h", "host/emulate/qemu.h"),
        ("sdk/cli/main.c", "sdk/include/jiffy.h", "host/library/vm/mounts.h"),
    ],
)
def test_includes_go_one_way(tmp_path, source, allowed, forbidden):
    found = faults(tmp_path, {source: f'#include "{allowed}"\n#include "{forbidden}"\n'})
    assert found == [f"{source} may not include {forbidden}"]


@pytest.mark.parametrize(
    ("files", "circle"),
    [
        ({"vmm/a.c": '#include "vmm/b.h"', "vmm/b.c": '#include "vmm/a.h"'}, "vmm/a, vmm/b"),
        ({"vmm/a.c": '#include "jailer/b.h"', "jailer/c.c": '#include "vmm/d.h"'}, "jailer, vmm"),
        ({"sdk/a.py": "from .b import B", "sdk/b.py": "    from . import a as c"}, "sdk/a, sdk/b"),
    ],
)
def test_a_circle_is_found(tmp_path, files, circle):
    assert faults(tmp_path, files) == [f"these include each other: {circle}"]


def test_a_folder_may_have_thirty_sources(tmp_path):
    files = {f"vmm/{number}.c": "" for number in range(30)}
    assert faults(tmp_path, files) == []
    assert faults(tmp_path, {**files, "vmm/last.h": ""}) == ["vmm has 31 source files; split it"]
