"""The driver's view of one node."""

import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

_OPENING_SECONDS = 900


def reason(error: RayError) -> str:
    said = str(error.cause if isinstance(error, RayTaskError) else error).strip()
    return said.splitlines()[-1].strip() if said else type(error).__name__


@dataclass(slots=True, eq=False)
class Node:
    id: str
    worker: Any
    slots: int
    pieces: list[Any]  # of the snapshot, in the object store
    opening: Any = None  # a call under way, until whose end the node gets no work
    _deadline: float = 0

    def open(self) -> None:
        """Ray repeats this call for as long as the worker is starting again."""
        if self.opening is None:
            self.opening = self.worker.open.options(max_task_retries=-1).remote(self.pieces)
            self._deadline = time.monotonic() + _OPENING_SECONDS

    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def finish_opening(self) -> str | None:
        """Waits, and tells why the node is of no use, if so."""
        opening, self.opening = self.opening, None
        try:
            ray.get(opening, timeout=self.seconds_left())
        except GetTimeoutError:
            return f"its pool did not open within {_OPENING_SECONDS} s"
        except RayError as error:
            return reason(error)
        return None
