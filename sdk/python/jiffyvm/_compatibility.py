"""What Python 3.11 added and this package uses, from backports on Python 3.10."""

import sys

if sys.version_info >= (3, 11):
    from asyncio import timeout as time_limit
    from typing import Self, Unpack
else:
    from async_timeout import timeout as time_limit
    from typing_extensions import Self, Unpack

# time_limit raises asyncio.TimeoutError, which in Python 3.10 is not the built-in TimeoutError.
__all__ = ["Self", "Unpack", "add_note", "time_limit"]


def add_note(error: BaseException, note: str) -> None:
    """Python 3.10 keeps the note in `__notes__` too, but leaves it out of a traceback."""
    if sys.version_info >= (3, 11):
        error.add_note(note)
    else:
        vars(error).setdefault("__notes__", []).append(note)
