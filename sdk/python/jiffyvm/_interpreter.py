"""The modules that the interpreter of run_code imports ahead."""

import re

from . import _values as values
from ._values import Items
from .errors import InvalidError

_MODULE = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*( +as +(?!\d)\w+)?")


def imports(modules: Items | None) -> str | None:
    """The code that imports modules such as "json" and "numpy as np". None starts nothing ahead."""
    if modules is None:
        return None
    names = values.items("modules", modules)
    for name in names:
        if not isinstance(name, str) or not _MODULE.fullmatch(name):
            raise InvalidError(f"{name!r} is no module; list each, as in ['json', 'numpy as np']")
    return "".join(f"import {name}\n" for name in names)
