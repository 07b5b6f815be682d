"""One map: gives the next item to whichever worker has room, and accounts for each."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

import ray
from ray.exceptions import RayError

from ._node import Node, reason
from ._outcome import Item, LostError, Outcome, Value, unpack

_AHEAD = 4  # items taken and not yet given back, for each call that can run at once


class Mapping(Generic[Item, Value]):
    def __init__(
        self,
        nodes: list[Node],
        lose: Callable[[Node, str], None],
        function: Callable[..., Value],
        items: Iterable[Item],
        retries: int,
    ) -> None:
        self._nodes = nodes  # the cluster's own list, from which `lose` removes one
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
        while not self._nodes and (outcome := self._next()):
            self._finish(outcome, LostError("no node is left; Cluster.unusable says why"))
        while ready := [node for node in self._nodes if self._room[node] and node.opening is None]:
            if not (outcome := self._next()):
                return
            node = max(ready, key=self._room.__getitem__)
            item = [outcome.item]  # in a list, or Ray would resolve one that is a reference
            try:
                call = node.worker.call.remote(node.pieces, self._batch, self._function, item)
            except Exception as error:  # it cannot be pickled
                self._finish(outcome, error)
                continue
            outcome.attempts, outcome.node = outcome.attempts + 1, node.id
            self._room[node] -= 1
            self._running[call] = node, outcome

    def _collect_call(self, call: Any) -> None:
        node, outcome = self._running.pop(call)
        self._room[node] += 1
        try:
            outcome.value, error = unpack(ray.get(call))
            self._finish(outcome, error)
        except RayError as error:
            if node in self._nodes:
                node.open()
            if outcome.attempts <= self._retries:
                self._waiting.append(outcome)
            else:
                self._finish(outcome, LostError(f"its worker failed: {reason(error)}"))

    def _collect(self) -> None:
        opening = {node.opening: node for node in self._nodes if node.opening is not None}
        seconds = min((node.seconds_left() for node in opening.values()), default=None)
        ended, _ = ray.wait([*self._running, *opening], timeout=seconds)
        if ended and ended[0] in self._running:
            self._collect_call(ended[0])
            return
        for call, node in opening.items():
            if (call in ended or not node.seconds_left()) and (why := node.finish_opening()):
                self._lose(node, why)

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
