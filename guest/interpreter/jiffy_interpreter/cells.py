"""Runs pieces of code in one namespace, and reports their values and exceptions."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import sys
import traceback
from types import CodeType, ModuleType

from .displays import Displays
from .figures import Figures
from .patching import Patcher, fork_by_default
from .records import Records
from .sites import Sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

AWAITS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
COROUTINE = 0x80  # in co_flags
MOST_FRAMES = 200
HERE = os.path.dirname(__file__)


def translate(line: str) -> str | None:
    """The Python for a line of a notebook's own: !COMMAND, %pip or %matplotlib."""
    words = line.strip()
    indent = line[: len(line) - len(line.lstrip())]
    if words.startswith(("!", "%pip ")):
        return f"{indent}_exit_code = __import__('os').system({words[1:]!r}) >> 8"
    return f"{indent}pass" if words.startswith("%matplotlib") else None


def parse(source: str, name: str) -> ast.Module:
    """Only what is no Python is read as a notebook would, which also lets it all be indented."""
    lines = source.split("\n")
    first = next((line for line in lines if line.strip()), "")
    if (indent := first[: len(first) - len(first.lstrip())]) and first.lstrip()[0] != "#":
        lines = [line[len(indent) :] if line.startswith(indent) else line for line in lines]
    while True:
        try:
            tree = compile("\n".join(lines), name, "exec", AWAITS | ast.PyCF_ONLY_AST, True)
            assert isinstance(tree, ast.Module)
            return tree
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            if not 0 <= index < len(lines) or (line := translate(lines[index])) is None:
                raise
            lines[index] = line


class Cells:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.displays = Displays(records)
        self.figures = Figures(self.displays)
        self.count = 0
        self.loop: AbstractEventLoop | None = None
        self.starter = sys.modules["__main__"]  # which is still running
        sys.modules["__main__"] = main = ModuleType("__main__")  # where pickle looks for classes
        self.namespace = vars(main)
        self.namespace["__builtins__"] = builtins
        vars(builtins)["display"] = self.displays.display
        patcher = Patcher(
            {
                "matplotlib.pyplot": self.figures.patch,
                "IPython.display": self.displays.patch,
                "multiprocessing.context": fork_by_default,
            }
        )
        sys.meta_path[:0] = [Sites(), patcher]

    def execute(self, code: CodeType) -> object:
        value = eval(code, self.namespace)
        if not code.co_flags & COROUTINE:
            return value
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()  # or an interrupted one would go on in the next call

    def evaluate(self, source: str, name: str) -> object:
        """Returns the value of the last statement, if that is an expression."""
        tree = parse(source, name)
        last = tree.body[-1] if tree.body else None
        codes = []
        if isinstance(last, ast.Expr):
            tree.body.pop()
            codes.append(compile(ast.Expression(last.value), name, "eval", AWAITS, True))
        if tree.body:
            codes.insert(0, compile(tree, name, "exec", AWAITS, True))
        value = None
        for code in codes:
            value = self.execute(code)
        return value

    def run(self, source: str) -> None:
        self.count += 1
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(source), None, [f"{x}\n" for x in source.split("\n")], name)
        value = self.evaluate(source, name)
        if value is not None:
            self.displays.send(b"V", value)
        self.figures.send_open(value)

    def report(self, error: BaseException) -> None:
        self.records.send(b"N", type(error).__name__)  # first, since all the rest may fail
        self.figures.take_open()  # or half a plot would appear in the next call
        described = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in described.stack if not frame.filename.startswith(HERE)]
        first = next((i for i, frame in enumerate(frames) if frame.filename[:6] == "<cell "), 0)
        described.stack[:] = frames[first:]
        self.records.send(b"M", str(described))
        self.records.send(b"T", "".join(described.format()))
        places = [(each.filename, each.lineno, each.name, each.line) for each in described.stack]
        if isinstance(error, SyntaxError) and error.lineno:
            source = error.text or linecache.getline(str(error.filename), error.lineno)
            places.append((str(error.filename), error.lineno, "<module>", source.strip()))
        for file, line, function, text in places[-MOST_FRAMES:]:
            self.records.send(b"F", f"{file}\0{line or 0}\0{function}\0{text or ''}")
