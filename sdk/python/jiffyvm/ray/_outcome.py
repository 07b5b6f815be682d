"""What became of an item, and how that travels from a worker."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ray import cloudpickle

from ..errors import JiffyError

Item = TypeVar("Item")
Value = TypeVar("Value")

_dumps: Callable[[object], bytes] = cloudpickle.dumps


class LostError(JiffyError):
    """The call's worker was lost or failed in each attempt, or no node is left."""

    code = "lost"


class TransferError(JiffyError):
    """The call's value or exception cannot be pickled, or unpickled."""

    code = "transfer"


@dataclass(slots=True)
class Outcome(Generic[Item, Value]):
    """What became of one item: a value, or else an error."""

    index: int
    item: Item
    value: Value | None = None
    error: BaseException | None = None
    attempts: int = 0
    node: str | None = None  # Ray's id of the one that tried last

    def get(self) -> Value:
        """The value. Raises the error, if there is one."""
        if self.error:
            raise self.error
        return self.value  # type: ignore[return-value]


def pack(value: object, error: BaseException | None) -> bytes:
    """Ray would report a failure to pickle as one of the worker's."""
    what = f"the exception {error!r}" if error else f"a value of type {type(value).__name__}"
    try:
        pickled = _dumps((value, error))
    except Exception as failure:
        pickled = _dumps((None, TransferError(f"cannot pickle {what}: {failure}")))
    return what.encode(errors="replace").replace(b"\0", b"") + b"\0" + pickled


def unpack(packed: bytes) -> tuple[Any, BaseException | None]:
    what, _, pickled = packed.partition(b"\0")
    try:
        value, error = pickle.loads(pickled)
    except Exception as failure:
        return None, TransferError(f"cannot unpickle {what.decode()}: {failure}")
    return value, error
