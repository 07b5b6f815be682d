"""Runs a build's steps, each in a clone of the last one's checkpoint, and caches those."""

import contextlib
import dataclasses
import hashlib
import json
import re
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from typing import cast

from .. import _values as values
from .._library import call, call_for_names, lib
from .._sandbox import AsyncSandbox, AsyncSnapshot
from .._source import Source
from .._waiting import until_cancelled
from ..errors import ExistsError, InvalidError, NotFoundError, SetupError
from ..options import BuildOptions, CloneOptions, MachineOptions, SandboxOptions, import_struct
from ..results import Output, Result, printable

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_MEMORY = "2G"  # compilers and package managers want more than most calls
_BUNDLE = "/etc/jiffy/certificates.pem"  # which a sandbox with secrets is given
_REFERENCE = re.compile(r"[a-zA-Z0-9][\w.:/@-]{0,400}", re.ASCII)
_NETWORK = ("allow", "net", "net_log", "net_rate", "connection_limit", "secrets")
_QUOTED = 500  # characters of a failed step's output in the error

Work = Callable[[AsyncSandbox], Awaitable[object]]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]


@dataclasses.dataclass
class Stage:
    """An image in the making: a machine with its files, and its settings."""

    snapshot: AsyncSnapshot
    env: dict[str, str]
    cwd: str
    user: str
    entrypoint: list[str]
    command: list[str]
    shell: Sequence[str] = ("/bin/sh", "-c")

    def copy(self) -> "Stage":
        return dataclasses.replace(self, env=dict(self.env))


class Steps:
    def __init__(self, options: BuildOptions) -> None:
        self._options = options
        self._plain: CloneOptions = {"unsafe_without": options.get("unsafe_without")}
        network = {name: value for name, value in options.items() if name in _NETWORK}
        self._online = cast(CloneOptions, {**self._plain, **network})
        self.cached: list[str] = []  # the snapshots of the steps so far
        self._pulled: set[str] = set()
        Source("", self._machine() | cast(SandboxOptions, network))  # refuses wrong options now

    def _machine(self) -> SandboxOptions:
        known = MachineOptions.__optional_keys__
        given = {name: value for name, value in self._options.items() if name in known and value}
        return cast(SandboxOptions, {"memory": _MEMORY, **given, **self._plain})

    def say(self, line: str) -> None:
        if listener := self._options.get("on_progress"):
            listener(printable(line.partition("\n")[0][:200]))

    async def _import(self, name: str, source: str) -> None:
        options = import_struct(None, self._options.get("unsafe_without"))
        arguments = name.encode(), values.encode("a base", source), options.fields
        await until_cancelled(lambda: call(lib.jiffy_image_import_with, *arguments))

    async def _find_image(self, reference: str) -> str:
        """A local image of that name, or else a copy of the registry's."""
        stored = call_for_names(lib.jiffy_image_list)
        if (local := reference.removesuffix(":latest")) in stored:
            return local
        if reference == "scratch":
            with tempfile.NamedTemporaryFile(buffering=0) as empty:
                top = tarfile.TarInfo(".")
                top.type, top.mode = tarfile.DIRTYPE, 0o755
                empty.write(top.tobuf() + bytes(2 * tarfile.BLOCKSIZE))
                await self._import(reference, empty.name)
            return reference
        if not _REFERENCE.fullmatch(reference):
            raise InvalidError(f"{reference!r} is not the name of an image")
        hint = re.sub(r"[^A-Za-z0-9.]+", "-", reference)[-30:].strip("-.")
        name = f"{hint}-{digest(reference)[:32]}"
        if name not in stored or (self._options.get("pull") and name not in self._pulled):
            self.say(f"fetching {reference}")
            await self._import(name, f"docker://{reference}")
            self._pulled.add(name)
        return name

    async def begin(self, reference: str) -> Stage:
        source = Source(await self._find_image(reference), self._machine())
        return self.begin_at(AsyncSnapshot._around(await until_cancelled(source.of_image)))

    @staticmethod
    def begin_at(snapshot: AsyncSnapshot) -> Stage:
        info = snapshot.info
        environment = {"PATH": DEFAULT_PATH} | info.env
        return Stage(snapshot, environment, info.cwd, info.user, info.entrypoint, info.command)

    def clone(self, stage: Stage, is_online: bool = False) -> AsyncSandbox:
        return AsyncSandbox(stage.snapshot, **(self._online if is_online else self._plain))

    async def take(
        self,
        stage: Stage,
        title: str,
        inputs: object,
        work: Work,
        *,
        is_online: bool = False,
        is_forced: bool = False,
    ) -> None:
        """Moves the stage on by a step, whose result depends only on the stage and `inputs`."""
        name = f"cache@{digest(stage.snapshot.info.checksum, inputs)}"
        self.cached.append(name)
        with contextlib.suppress(NotFoundError):
            if is_forced or self._options.get("no_cache"):
                await AsyncSnapshot.remove(name)
            stage.snapshot = AsyncSnapshot(name)
            self.say(f"cached: {title}")
            return
        self.say(title)
        async with self.clone(stage, is_online) as sandbox:
            await work(sandbox)
            if is_online and self._options.get("secrets"):
                with contextlib.suppress(NotFoundError):
                    await sandbox.files.remove(_BUNDLE)
            try:
                stage.snapshot = await sandbox.checkpoint(name)
            except ExistsError:  # another build was quicker
                stage.snapshot = AsyncSnapshot(name)

    async def run(
        self,
        sandbox: AsyncSandbox,
        command: Sequence[str],
        env: dict[str, str],
        cwd: str,
        user: str,
    ) -> None:
        """Raises SetupError unless the command succeeds."""
        tail = ""

        def show(output: Output) -> None:
            nonlocal tail
            tail = (tail + output.text)[-_QUOTED:]
            if listener := self._options.get("on_output"):
                listener(output)

        result = await sandbox.run(
            command,
            timeout=self._options.get("timeout"),
            env=env,
            cwd=cwd or "/",
            user=user or "0",
            alone=True,
            on_output=show,
            output_limit=1,
        )
        if not result.ok:
            said = printable(tail)
            raise SetupError(_explain(result) + (f": {said}" if said else ""))

    async def save(self, stage: Stage, name: str) -> None:
        self.say(f"storing the image {name}")
        async with self.clone(stage) as sandbox:
            await sandbox.save_image(
                name,
                env=stage.env,
                cwd=stage.cwd,
                user=stage.user,
                entrypoint=stage.entrypoint,
                command=stage.command,
            )


def _explain(result: Result) -> str:
    if result.timed_out:
        return "it timed out"
    cause = " for want of memory; give the build more" if result.oom_killed else ""
    return f"it ended with status {result.exit_code}{cause}"
