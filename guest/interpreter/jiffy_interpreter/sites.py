"""Lets a running interpreter import what has been installed since it started."""

from __future__ import annotations

import importlib
import os
import site
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def time_of_change(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


class Sites:
    """An import hook that does for each changed site folder what Python does only as it starts.

    `pip install --user` may make such a folder, and `pip install -e` puts a .pth file in one.
    """

    def __init__(self) -> None:
        self.shared = site.getsitepackages()
        self.own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        self.times = {folder: time_of_change(folder) for folder in self.own + self.shared}

    def add(self, folder: str) -> None:
        if folder not in sys.path:  # ahead of those that a new Python would add after it
            folders = list(self.times)
            later = folders[folders.index(folder) + 1 :]
            places = (place for place, path in enumerate(sys.path) if path in later)
            sys.path.insert(next(places, len(sys.path)), folder)
        site.addsitedir(folder)

    def refresh(self) -> None:
        for folder, known in self.times.items():
            self.times[folder] = now = time_of_change(folder)  # first, since a .pth file may import
            if now not in (known, None):
                self.add(folder)
                importlib.invalidate_caches()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if path is not None:
            return None
        finders = list(sys.meta_path)
        self.refresh()
        # This import has its list of finders already, without those that a .pth file has added.
        specs = (new.find_spec(name, path, target) for new in sys.meta_path if new not in finders)
        return next(filter(None, specs), None)

    def find_distributions(self, *_arguments: object, **_options: object) -> tuple[()]:
        """For importlib.metadata."""
        self.refresh()
        return ()
