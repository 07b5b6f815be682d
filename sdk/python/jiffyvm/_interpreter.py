"""Puts the interpreter of run_code into a sandbox, and imports modules in it."""

from __future__ import annotations

import pathlib
import re
import secrets
from typing import TYPE_CHECKING

from . import _values as values
from ._cell import FOLDER
from ._values import Items
from .errors import CodeError, CommandError, InvalidError, SetupError

if TYPE_CHECKING:
    from ._sandbox import AsyncSandbox

_SOURCE = pathlib.Path(__file__).parent / "guest"
_MODULE = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*( +as +(?!\d)\w+)?")
_SECONDS = 600


def imports(modules: Items | None) -> str | None:
    """The code that imports modules such as "json" and "numpy as np". None starts nothing ahead."""
    if modules is None:
        return None
    names = values.items("modules", modules)
    for name in names:
        if not isinstance(name, str) or not _MODULE.fullmatch(name):
            raise InvalidError(f"{name!r} is no module; list each, as in ['json', 'numpy as np']")
    return "".join(f"import {name}\n" for name in names)


async def install(sandbox: AsyncSandbox) -> None:
    """The client renames its folder into place, so that two callers may do this at once."""
    draft = f"{FOLDER}.{secrets.token_hex(8)}"
    await sandbox.files.upload(_SOURCE, draft, user="0:0")
    try:
        command = f"{draft}/client", "install", draft
        (await sandbox.run(command, user="0:0", cwd="/", timeout=_SECONDS)).check()
    except CommandError as error:
        raise SetupError(f"cannot set run_code up in the guest: {error}") from None


async def prepare(sandbox: AsyncSandbox, code: str) -> None:
    """Starts the interpreter with these imports, which one that replaces it repeats."""
    try:
        (await sandbox.run_code(code, timeout=_SECONDS)).check()
    except CodeError as error:
        raise SetupError(f"cannot import the modules: {error}") from error
    if code:
        await sandbox.files.write(f"{FOLDER}/imports/{secrets.token_hex(8)}", code)
