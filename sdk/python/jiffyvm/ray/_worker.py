"""The actor that holds one node's pool."""

import secrets
import tempfile
import threading
import traceback
from collections.abc import Callable
from typing import Any

import ray

from .._blocking import Pool, Sandbox, Snapshot
from .._compatibility import add_note
from ..errors import StateError
from ._outcome import pack


class Worker:
    """Each call names the snapshot's pieces, since Ray may have started this again meanwhile.

    They are references, which Ray sends for only once on each node.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._pool: Pool | None = None
        self._opening = threading.Lock()
        self._busy: dict[Sandbox, str] = {}  # and the map that each belongs to
        self._abandoned: set[str] = set()

    def _receive(self, pieces: list[Any]) -> Snapshot:
        """Neither the file nor the snapshot keeps a name, so a killed worker leaves nothing."""
        name = f"ray-{secrets.token_hex(8)}"
        with tempfile.TemporaryFile() as file:
            for piece in pieces:
                file.write(ray.get(piece))
            file.flush()
            snapshot = Snapshot.load(name, f"/proc/self/fd/{file.fileno()}")
        Snapshot.remove(name)
        return snapshot

    def _open(self, pieces: list[Any]) -> Pool:
        with self._opening:
            if not self._pool:
                with self._receive(pieces) as snapshot:
                    self._pool = Pool(snapshot, **self._options)
            return self._pool

    def open(self, pieces: list[Any]) -> None:
        """Shows that a VM can start."""
        self._open(pieces).take().close()

    def call(
        self,
        pieces: list[Any],
        batch: str,
        function: Callable[[Sandbox, Any], Any],
        item: list[Any],
    ) -> bytes:
        """Gives a value and an exception, pickled. Whatever this raises is the node's fault."""
        with self._open(pieces).take() as sandbox:
            self._busy[sandbox] = batch
            answer: tuple[object, BaseException | None]
            try:
                if batch in self._abandoned:
                    raise StateError("its map was abandoned")
                answer = function(sandbox, *item), None
            except BaseException as error:
                frames = "".join(traceback.format_tb(error.__traceback__))
                add_note(error, f"On its node:\n{frames}")
                answer = None, error
            finally:
                del self._busy[sandbox]
        return pack(*answer)

    def abandon(self, batch: str) -> None:
        self._abandoned.add(batch)
        for sandbox, owner in self._busy.copy().items():
            if owner == batch:
                sandbox.close()
