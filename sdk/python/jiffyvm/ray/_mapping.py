"""One map: gives the next item to whichever worker has room, and accounts for each."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic

import ray
from ray.exceptions import RayError, RayTaskError

from ._outcome import Item, LostError, Outcome, Value, unpack

_AHEAD = 4  # items taken and not yet given back, for each call that can run at once
_RESTARTS = 3  # in a row, while a worker opens its pool


@dataclass(slots=True, eq=False)
class Node:
    id: str
    worker: Any
    slots: int

    def open(self) -> Any:
        """Ray holds this call back while the worker is starting again."""
        return self.worker.open.options(max_task_retries=_RESTARTS).remote()


def reason(error: RayError) -> str:
    said = str(error.cause if isinstance(error, RayTaskError) else error).strip()
    return said.splitlines()[-1].strip() if said else type(error).__name__


class Mapping(Generic[Item, Value]):
    def __init__(
        self,
        nodes: list[Node],
        lose: Callable[[Node, str], None],
        function: Callable[..., Value],
        items: Iterable[Item],
        retries: int,
    ) -> None:
        self._lose = lose
        self._function = ray.put(function)
        self._items = enumerate(items)
        self._retries = retries
        self._batch = secrets.token_hex(8)
        self._room = {node: node.slots for node in nodes}
        self._window = _AHEAD * sum(self._room.values()) or 1
        self._held = 0
        self._failure: Exception | None = None  # of the caller's iterator
        self._waiting: deque[Outcome[Item, Value]] = deque()
        self._running: dict[Any, tuple[Node, Outcome[Item, Value]]] = {}
        self._reviving: dict[Any, Node] = {}
        self._done: dict[int, Outcome[Item, Value]] = {}

    def _next(self) -> Outcome[Item, Value] | None:
        if self._waiting:
            return self._waiting.popleft()
        try:
            if self._held < self._window and not self._failure:
                outcome: Outcome[Item, Value] = Outcome(*next(self._items))
                self._held += 1
                return outcome
        except StopIteration:
            pass
        except Exception as error:  # raised once the items before it are accounted for
            self._failure = error
        return None

    def _finish(self, outcome: Outcome[Item, Value], error: BaseException | None) -> None:
        outcome.error = error
        self._done[outcome.index] = outcome

    def _submit(self) -> None:
        while not self._room and (outcome := self._next()):
            self._finish(outcome, LostError("no node is left; Cluster.unusable says why"))
        reviving = self._reviving.values()
        while ready := [node for node, room in self._room.items() if room and node not in reviving]:
            if not (outcome := self._next()):
                return
            node = max(ready, key=self._room.__getitem__)
            try:  # in a list, or Ray would resolve an item that is a reference
                call = node.worker.call.remote(self._batch, self._function, [outcome.item])
            except Exception as error:  # it cannot be pickled
                self._finish(outcome, error)
                continue
            outcome.attempts, outcome.node = outcome.attempts + 1, node.id
            self._room[node] -= 1
            self._running[call] = node, outcome

    def _collect_call(self, call: Any) -> None:
        node, outcome = self._running.pop(call)
        if node in self._room:
            self._room[node] += 1
        try:
            outcome.value, error = unpack(ray.get(call))
            self._finish(outcome, error)
        except RayError as error:
            if node in self._room and node not in self._reviving.values():
                self._reviving[node.open()] = node
            if outcome.attempts <= self._retries:
                self._waiting.append(outcome)
            else:
                self._finish(outcome, LostError(f"its worker failed: {reason(error)}"))

    def _collect(self) -> None:
        (call,), _ = ray.wait([*self._running, *self._reviving])
        if call in self._running:
            self._collect_call(call)
            return
        node = self._reviving.pop(call)
        try:
            ray.get(call)
        except RayError as error:
            del self._room[node]
            self._lose(node, reason(error))

    def outcomes(self, ordered: bool) -> Iterator[Outcome[Item, Value]]:
        given = 0
        try:
            while True:
                self._submit()
                index = given if ordered else next(iter(self._done), -1)
                if index in self._done:
                    given, self._held = given + 1, self._held - 1
                    yield self._done.pop(index)
                elif self._held:
                    self._collect()
                elif outcome := self._next():  # every worker is starting again
                    self._waiting.append(outcome)
                else:
                    break
        finally:
            if ray.is_initialized():
                for node in {node for node, _ in self._running.values()}:
                    node.worker.abandon.remote(self._batch)
        if self._failure:
            raise self._failure
