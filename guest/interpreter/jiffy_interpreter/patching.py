"""Changes a module as soon as the code imports it, and costs nothing if it never does."""

from __future__ import annotations

from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Patcher:
    """An import hook, with a function for each module's name."""

    def __init__(self, patches: dict[str, Callable[[ModuleType], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.patches else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                self.patches[name](module)

            loader.exec_module = execute_and_patch
        return spec


def fork_by_default(context: ModuleType) -> None:
    """For multiprocessing. Only a fork of this process has the functions that cells define.

    From Python 3.14 on the default is another. set_start_method would not do here, since it makes
    the code's own call of it fail.
    """
    default = vars(context)["_default_context"]
    default._default_context = default.get_context("fork")
