"""One of E2B's sandboxes: its stored record, its VM, and what requests have open in it."""

import asyncio
import dataclasses
import posixpath
import secrets
from collections import Counter, deque
from typing import Any

from .._files import AsyncFiles
from .._process import AsyncProcess
from .._sandbox import AsyncSandbox
from ._accounts import Accounts

ENVD_VERSION = "0.6.4"  # of E2B's agent; the SDKs choose their features by it

_PATIENCE = 5  # seconds for cancelled requests to end


def new_token() -> str:
    return secrets.token_hex(32)


@dataclasses.dataclass
class Record:
    """Times are in seconds since 1970."""

    tenant: str
    template_id: str
    alias: str | None
    timeout: int
    rules: list[str]
    network: dict[str, Any]  # as the client put it
    env: dict[str, str]
    metadata: dict[str, str]
    user: str
    cwd: str
    auto_pause: bool
    auto_resume: bool
    contexts: dict[str, dict[str, str]]
    request_key: str | None = None  # the Idempotency-Key that made it
    id: str = ""
    token: str = dataclasses.field(default_factory=new_token)
    traffic_token: str = dataclasses.field(default_factory=new_token)
    cpus: int = 0
    memory: int = 0
    disk_size: int = 0
    started: float = 0  # or last resumed
    created: float = 0
    end_at: float = 0
    is_paused: bool = False


class Box:
    def __init__(self, record: Record, sandbox: AsyncSandbox, accounts: Accounts) -> None:
        self.record, self.sandbox, self.accounts = record, sandbox, accounts
        self.lock = asyncio.Lock()  # for changes of its state
        self.is_open = not record.is_paused  # to requests, any of which would wake it
        self.timer: asyncio.TimerHandle | None = None
        self.tasks: set[asyncio.Task[None]] = set()
        self.requests: Counter[str] = Counter()  # under way, by kind

        self.commands: dict[int, dict[str, Any]] = {}  # what the guest's own list does not say
        self.feeders: dict[int, AsyncProcess] = {}
        self.feeding = asyncio.Lock()
        self.watchers: dict[str, Any] = {}
        self.cell_counts: Counter[str] = Counter()
        self.samples: deque[dict[str, Any]] = deque(maxlen=1000)

    def adopt(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def shut_out(self) -> None:
        self.is_open = False
        if self.timer:
            self.timer.cancel()
        self.watchers.clear()
        for task in self.tasks:
            task.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=_PATIENCE)

    @property
    def env(self) -> dict[str, str]:
        record = self.record
        own = {
            "E2B_SANDBOX": "true",
            "E2B_SANDBOX_ID": record.id,
            "E2B_TEMPLATE_ID": record.template_id,
        }
        return own | record.env

    def user(self, asked: str | None) -> str:
        return asked or self.record.user or "root"

    def files(self, asked: str | None) -> AsyncFiles:
        """For changes. As in E2B, the default user's have root's permissions, and are its own."""
        files = self.sandbox.files
        return files if self.user(asked) == self.user(None) else files.as_user(self.user(asked))

    async def locate(self, path: str, asked: str | None) -> str:
        """As in E2B, a relative path starts at the user's home, and none is the working folder."""
        home = await self.accounts.home(self.sandbox.files, self.user(asked))
        path = path or self.record.cwd
        if path == "~" or path.startswith("~/"):
            path = path[2:]
        return "/" + posixpath.normpath(posixpath.join(home, path)).lstrip("/")
