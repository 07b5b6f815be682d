"""What the server must know again after a restart. docs/formats.md describes the file."""

import fcntl
import json
import os
import secrets
import sqlite3
from pathlib import Path
from typing import Any

from ..errors import IncompatibleError, StateError

_VERSION = 1


class Store:
    """JSON objects, by kind and name. A change outlasts a kill of the server at once."""

    def __init__(self, folder: Path, home: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(
                f"another server is using {folder}; give this one its own --state"
            ) from None
        (path := folder / "records.db").touch(0o600)
        self._database = sqlite3.connect(path, isolation_level=None)
        if self._database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise IncompatibleError(f"{path} is from a later release of Jiffy; use that")
        self._database.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS records (kind, name, body, PRIMARY KEY (kind, name))
                WITHOUT ROWID;
            PRAGMA user_version = {_VERSION};
        """)
        way_home = os.path.relpath(home.resolve(), folder.resolve())
        if not self.all("server"):
            self.put("server", "", {"id": secrets.token_hex(8), "home": way_home})
            self.make_durable()
        (server,) = self.all("server")
        if server["home"] != way_home:  # in which each sandbox would seem to have ended
            raise StateError(
                f"{folder} goes with JIFFY_HOME={(folder / server['home']).resolve()}; set that"
            )
        self.id: str = server["id"]  # the label of its VMs

    def all(self, kind: str) -> list[dict[str, Any]]:
        rows = self._database.execute("SELECT body FROM records WHERE kind = ?", [kind])
        return [json.loads(body) for (body,) in rows]

    def put(self, kind: str, name: str, body: dict[str, Any]) -> None:
        self._database.execute(
            "REPLACE INTO records VALUES (?, ?, ?)", [kind, name, json.dumps(body)]
        )

    def remove(self, kind: str, name: str) -> None:
        self._database.execute("DELETE FROM records WHERE kind = ? AND name = ?", [kind, name])

    def make_durable(self) -> None:
        """Against a loss of power, for the records of what outlasts one too."""
        self._database.execute("PRAGMA wal_checkpoint(FULL)")
