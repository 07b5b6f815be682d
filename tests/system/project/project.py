"""Small trees of files, and a look at a sandbox's helpers."""

import os
from pathlib import Path

from harness import ORDINARY_ID

FILES = {"README": "hello\n", "src/a.py": "a\n", "src/b.py": "b\n", ".git/config": "[core]\n"}


def make_tree(top, files=FILES, owner=ORDINARY_ID):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    for path in (top, *top.rglob("*")):
        os.chown(path, owner, owner)
    return top


def read_tree(top):
    files = (path for path in top.rglob("*") if path.is_file())
    return {str(path.relative_to(top)): path.read_text() for path in files}


def helper_of(box, name):
    """The /proc folder of that child of its keeper."""
    keeper = (box.monitor / "stat").read_text().split()[3]
    lists = Path("/proc", keeper, "task").glob("*/children")
    children = [Path("/proc", pid) for listed in lists for pid in listed.read_text().split()]
    (found,) = (child for child in children if (child / "comm").read_text().strip() == name)
    return found
