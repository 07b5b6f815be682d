"""A pool on each node of a Ray cluster."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm.auto import tqdm

from .. import _values as values
from .._blocking import Sandbox
from .._cell import Cell
from .._compatibility import Self, Unpack
from .._pool import AsyncPool
from .._sandbox import AsyncSnapshot
from .._source import SnapshotBase, Source
from .._values import Items
from .._waiting import finish, in_thread
from ..errors import HostError, InvalidError, NotFoundError, StateError
from ..options import CloneOptions, CodeOptions, Command, CommandOptions, command_struct
from ..results import Execution, Result
from ._mapping import Mapping
from ._node import Node
from ._outcome import Item, Outcome, Value
from ._worker import Worker

_PIECE_BYTES = 64 << 20


def _put_file(path: str | os.PathLike[str]) -> list[Any]:
    try:
        with open(path, "rb") as file:
            return [ray.put(piece) for piece in iter(lambda: file.read(_PIECE_BYTES), b"")]
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else InvalidError
        raise kind(f"cannot read the exported snapshot: {error}") from None


def _put_snapshot(source: str | SnapshotBase) -> list[Any]:
    snapshot = AsyncSnapshot._around(finish(in_thread(Source(source, {}).find)))
    with tempfile.TemporaryDirectory(prefix="jiffy-") as folder:
        finish(snapshot.export(f"{folder}/snapshot"))
        return _put_file(f"{folder}/snapshot")


class Cluster:
    """Sends a snapshot once to each node that can run it, and opens a pool there.

    `source` is a Snapshot, the name of one or of an image, or the pathlib.Path of an exported one.
    Each node runs `calls` at once, by default one for each of its CPUs. A call whose worker is lost
    is tried `retries` more times. `nodes` lists Ray's ids of those to use, by default all.
    """

    def __init__(
        self,
        source: str | SnapshotBase | os.PathLike[str],
        *,
        calls: int | None = None,
        retries: int = 2,
        nodes: Items | None = None,
        modules: Items | None = None,
        **options: Unpack[CloneOptions],
    ) -> None:
        values.refuse_unknown(options, CloneOptions.__optional_keys__)
        values.count("calls", calls, 16)
        values.count("retries", retries or None)
        AsyncPool(modules=modules, **options)  # refuses here what each node would
        if not ray.is_initialized():
            raise StateError("Ray is not connected; call ray.init first")
        self._retries = retries
        self._nodes: list[Node] = []
        self._is_open = True
        self.unusable: dict[str, str] = {}  # the reason, by Ray's id of the node
        listing = ray.nodes()  # type: ignore[no-untyped-call]
        found = {node["NodeID"]: node["Resources"] for node in listing if node["Alive"]}
        chosen = list(found) if nodes is None else values.items("nodes", nodes)
        if unknown := set(chosen) - found.keys():
            raise NotFoundError(f"the cluster has no live node {unknown.pop()!r}")
        pieces = _put_file(source) if isinstance(source, os.PathLike) else _put_snapshot(source)
        try:
            for node_id in dict.fromkeys(chosen):
                processors = int(found[node_id].get("CPU", 0))
                if processors or nodes is not None:
                    slots = calls or processors or 1
                    self._start(node_id, slots, pieces, {"modules": modules, **options})
                else:
                    self.unusable[node_id] = "it offers Ray no CPUs"
            self._await_pools()
        except BaseException:
            self.close()
            raise

    def _start(self, node_id: str, slots: int, pieces: list[Any], options: dict[str, Any]) -> None:
        worker = ray.remote(Worker).options(
            num_cpus=0,
            max_restarts=-1,
            max_concurrency=slots + 1,  # so that `abandon` always gets in
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
        )
        options = {**options, "size": slots, "max_vms": 2 * slots + 2, "wait": None}
        self._nodes.append(Node(node_id, worker.remote(options), slots, pieces))

    def _await_pools(self) -> None:
        for node in self._nodes:
            node.open()
        for node in self._nodes.copy():
            if why := node.finish_opening():
                self._lose(node, why)
        if not self._nodes:
            reasons = "; ".join(dict.fromkeys(self.unusable.values())) or "none was chosen"
            raise HostError(f"no node can run the snapshot: {reasons}")

    def _lose(self, node: Node, why: str) -> None:
        if node in self._nodes:
            self._nodes.remove(node)
            self.unusable[node.id] = why
            ray.kill(node.worker)
            warnings.warn(f"jiffyvm.ray leaves node {node.id} out: {why}", stacklevel=2)

    @property
    def nodes(self) -> list[str]:
        """Ray's ids of those in use."""
        return [node.id for node in self._nodes]

    def map(
        self,
        function: Callable[[Sandbox, Item], Value],
        items: Iterable[Item],
        *,
        ordered: bool = True,
        progress: bool | None = None,
    ) -> Iterator[Outcome[Item, Value]]:
        """Calls `function(sandbox, item)` on some node, with a fresh VM, and yields each Outcome.

        It takes items only as fast as outcomes are taken. The bar shows by default on a terminal.
        """
        if not self._is_open:
            raise StateError("this cluster is closed")
        if isinstance(items, str | bytes):
            raise TypeError("a map takes a list or another iterable of items, not one string")
        total = len(items) if isinstance(items, Sized) else None
        mapping = Mapping(self._nodes, self._lose, function, items, self._retries)
        hidden = None if progress is None else not progress

        def report() -> Iterator[Outcome[Item, Value]]:
            with tqdm(total=total, unit="call", disable=hidden) as bar:
                for outcome in mapping.outcomes(ordered):
                    bar.update()
                    yield outcome

        return report()

    def run(
        self,
        commands: Iterable[Command],
        *,
        timeout: float | None = 60,
        ordered: bool = True,
        progress: bool | None = None,
        **options: Unpack[CommandOptions],
    ) -> Iterator[Outcome[Command, Result]]:
        """A map of Sandbox.run."""
        command_struct("", timeout, options)

        def run(sandbox: Sandbox, command: Command) -> Result:
            return sandbox.run(command, timeout=timeout, **options)

        return self.map(run, commands, ordered=ordered, progress=progress)

    def run_code(
        self,
        programs: Iterable[str],
        *,
        timeout: float | None = 60,
        ordered: bool = True,
        progress: bool | None = None,
        **options: Unpack[CodeOptions],
    ) -> Iterator[Outcome[str, Execution]]:
        """A map of Sandbox.run_code. It is slow unless the snapshot or cluster has `modules`."""
        Cell("", timeout, options)

        def run_code(sandbox: Sandbox, code: str) -> Execution:
            return sandbox.run_code(code, timeout=timeout, **options)

        return self.map(run_code, programs, ordered=ordered, progress=progress)

    def close(self) -> None:
        """Ends every worker, and so every VM."""
        self._is_open = False
        while self._nodes and ray.is_initialized():
            ray.kill(self._nodes.pop().worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
