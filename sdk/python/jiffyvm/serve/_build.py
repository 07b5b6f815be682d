"""One run of Template.build: E2B's steps, with the builder's cache. Reads clients' bytes."""

import asyncio
import contextlib
import dataclasses
import posixpath
import re
import secrets
import string
import time
from typing import IO, Any

from .. import images
from .._sandbox import AsyncSandbox
from ..builder import _placing as placing
from ..builder._copying import Copy, manner_of
from ..builder._steps import Stage, Steps
from ..errors import InvalidError, JiffyError, SetupError
from ..options import BuildOptions, assignments
from ..results import Output
from ._accounts import Accounts
from ._base import USER, add_user
from ._catalog import BASE, Catalog, Template, new_source
from ._fields import Fields
from ._refusals import Refusal, unsupported
from ._settings import Settings
from ._usage import timestamp

_E2B_BASES = ("e2bdev/base", "e2bdev/code-interpreter")
_SHELL = ("/bin/bash", "-l", "-c")
_ARGUMENTS = {"RUN": 1, "COPY": 2, "WORKDIR": 1, "USER": 1, "ENV": 2, "ARG": 2}  # at least
_USER_NAME = re.compile(r"[a-z_][a-z0-9_-]{0,31}")
_MOST_STEPS = 200
_MOST_ARGUMENTS = 2000  # of all steps
_MOST_ENV_BYTES = 256 << 10
_MOST_LOG_BYTES = 2 << 20
_READY_SECONDS = 600


def _registry_of(reference: str) -> tuple[str, str]:
    """Its host, and the reference with that in front. So it can be no image of this machine's."""
    first, slash, _ = reference.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return first, reference
    return "docker.io", f"docker.io/{'' if slash else 'library/'}{reference}"


def _set_variable(env: dict[str, str], name: str, value: str) -> None:
    """Its size is reckoned ahead, since a few variables in a value could make it any size."""
    inserted = sum(len(env.get(word, "")) for word in re.findall(r"\$\{?(\w+)", value, re.ASCII))
    if sum(map(len, (*env, *env.values(), name, value))) + inserted > _MOST_ENV_BYTES:
        raise InvalidError(f"the variables may take {_MOST_ENV_BYTES >> 10} KiB in all")
    assignments({name: value})
    env[name] = string.Template(value).safe_substitute(env)


@dataclasses.dataclass
class Step:
    type: str
    arguments: list[str]
    files_hash: str
    is_forced: bool

    @classmethod
    def parse(cls, raw: object) -> "Step":
        fields = Fields(raw if isinstance(raw, dict) else {})
        step = cls(
            fields.text("type").upper(),
            fields.texts("args"),
            fields.get("filesHash", ""),
            fields.get("force", False),
        )
        if step.type not in _ARGUMENTS:
            raise unsupported(f"the step {step.type[:40]!r}")
        if len(step.arguments) < _ARGUMENTS[step.type]:
            raise Refusal(400, f"a {step.type} step lacks an argument")
        if step.type == "COPY" and (
            len(source := step.arguments[0]) > 1000 or ".." in source.split("/")
        ):
            raise Refusal(
                400, "a source to copy is inside the context, and of 1000 letters at most"
            )
        return step


class Build:
    def __init__(
        self, tenant: str, template_id: str, name: str, tags: list[str], machine: tuple[int, int]
    ) -> None:
        self.id = "-".join(secrets.token_hex(size) for size in (4, 2, 2, 2, 6))  # as a UUID looks
        self.tenant, self.template_id, self.name, self.tags = tenant, template_id, name, tags
        self.cpus, self.memory = machine  # 0 for the default
        self.status = "waiting"
        self.reason: dict[str, str] | None = None
        self.log: list[dict[str, str]] = []
        self.uploads: dict[str, IO[bytes]] = {}  # by the client's hash
        self.uploaded = 0
        self.cached: list[str] = []
        self._step = "base"
        self._log_room = _MOST_LOG_BYTES

    def note(self, message: str, level: str = "info") -> None:
        if self._log_room > 0:
            self._log_room -= len(message) + 100
            message = message if self._log_room > 0 else "the rest of the log is left out"
            message = message.encode(errors="replace").decode()
            self.log.append(
                {
                    "timestamp": timestamp(time.time()),
                    "level": level,
                    "message": message,
                    "step": self._step,
                }
            )

    def _show(self, output: Output) -> None:
        for line in output.text.splitlines():
            self.note(f"[{output.stream}] {line}")

    def fail(self, message: str) -> None:
        self.note(message, "error")
        self.status, self.reason = "error", {"message": message, "step": self._step}

    def take_upload(self, files_hash: str, file: IO[bytes]) -> None:
        """It is opened anew, so that each build reads it at its own pace."""
        if old := self.uploads.get(files_hash):
            old.close()
        self.uploads[files_hash] = open(f"/proc/self/fd/{file.fileno()}", "rb", 0)  # noqa: SIM115

    def drop_uploads(self) -> None:
        while self.uploads:
            self.uploads.popitem()[1].close()

    def plan(self, fields: Fields) -> None:
        fields.refuse("fromImageRegistry")
        empty: list[Any] = []
        self._steps = [Step.parse(raw) for raw in fields.get("steps", empty)]
        if (
            len(self._steps) > _MOST_STEPS
            or sum(len(step.arguments) for step in self._steps) > _MOST_ARGUMENTS
        ):
            raise Refusal(
                400, f"a template may have {_MOST_STEPS} steps, with {_MOST_ARGUMENTS} arguments"
            )
        for step in self._steps:
            if step.type == "COPY" and step.files_hash not in self.uploads:
                raise Refusal(400, f"the files for {step.arguments[0][:100]!r} were not uploaded")
        self._image, self._parent = fields.get("fromImage", ""), fields.get("fromTemplate", "")
        self._start, self._ready = fields.get("startCmd", ""), fields.get("readyCmd", "")
        self._is_forced = fields.get("force", False)

    async def _begin(self, steps: Steps, catalog: Catalog, settings: Settings) -> Stage:
        if not self._parent and self._image.partition(":")[0] not in ("", *_E2B_BASES):
            host, reference = _registry_of(self._image)
            if host not in settings.registry:
                raise Refusal(
                    403, f"the operator has not allowed images from {host}, with --registry"
                )
            stage = await steps.begin(reference)
            await add_user(steps, stage, USER)
            return stage
        parent = catalog.find(self.tenant, self._parent or BASE)
        if parent.tenant is None and parent.source in images.names():
            return await steps.begin(parent.source)
        stage = steps.begin_at(await catalog.open(parent))
        info = stage.snapshot.info
        if (self.cpus or info.cpus, self.memory or info.memory_size) != (
            info.cpus,
            info.memory_size,
        ):
            raise unsupported(f"other processors or memory than {parent.name} has")
        stage.env |= parent.env
        stage.user, stage.cwd = parent.user or stage.user, parent.cwd or stage.cwd
        return stage

    async def _folder(self, sandbox: AsyncSandbox, stage: Stage, user: str) -> str:
        return stage.cwd or await Accounts().home(sandbox.files, user or "root")

    async def _copy(self, steps: Steps, stage: Stage, step: Step, sandbox: AsyncSandbox) -> None:
        source, destination, owner, mode, *_ = *step.arguments, "", ""
        files, unpacked = sandbox.files, f"/.jiffy-upload-{secrets.token_hex(8)}"
        (archive := self.uploads[step.files_hash]).seek(0)
        await placing.unpack(files, archive, unpacked, placing.Manner("0:0"))
        destination = posixpath.join(await self._folder(sandbox, stage, stage.user), destination)
        manner = manner_of({"chown": owner or stage.user or "0", "chmod": mode})
        if not (sources := await placing.expand(files, f"{unpacked}/{source}", is_deep=True)):
            raise InvalidError(f"nothing that was uploaded matches {source}")
        await Copy(steps, stage, [], destination, manner).carry(files, sources, files)
        await files.remove(unpacked)

    async def _follow(self, steps: Steps, stage: Stage, step: Step) -> None:
        first, user = step.arguments[0], (step.arguments[1:] or [stage.user])[0]

        async def work(sandbox: AsyncSandbox) -> None:
            if step.type == "RUN":
                folder = await self._folder(sandbox, stage, user)
                await steps.run(sandbox, [*_SHELL, first], stage.env, folder, user)
            elif step.type == "COPY":
                await self._copy(steps, stage, step, sandbox)
            else:
                await placing.make_folder(sandbox.files, stage.cwd, stage.user or "0:0")

        if step.type in ("ENV", "ARG"):
            for name, value in zip(step.arguments[::2], step.arguments[1::2], strict=False):
                _set_variable(stage.env, name, value)
        elif step.type == "USER":
            if not _USER_NAME.fullmatch(first):
                raise InvalidError(f"{first[:40]!r} cannot be a user's name")
            await add_user(steps, stage, first)
        else:
            if step.type == "WORKDIR":
                stage.cwd = posixpath.normpath(posixpath.join("/", stage.cwd, first))
            inputs = (
                self.tenant,
                step.type,
                step.arguments,
                step.files_hash,
                stage.env,
                stage.cwd,
                stage.user,
            )
            await steps.take(
                stage,
                f"{step.type} {first}",
                inputs,
                work,
                is_online=step.type == "RUN",
                is_forced=self._is_forced or step.is_forced,
            )

    async def _await_ready(self, sandbox: AsyncSandbox, stage: Stage) -> None:
        folder = await self._folder(sandbox, stage, stage.user)
        process = None
        if self._start:
            self.note(f"starting {self._start}")
            process = await sandbox.spawn(
                [*_SHELL, self._start],
                env=stage.env,
                cwd=folder,
                on_output=self._show,
                output_limit=1,
            )
            await process.started()
        deadline = time.monotonic() + _READY_SECONDS
        try:
            while True:
                command = [*_SHELL, self._ready or ":"]
                is_ready = (
                    await sandbox.run(
                        command, env=stage.env, cwd=folder, timeout=_READY_SECONDS, output_limit=1
                    )
                ).ok
                if process and (ended := await process.poll()) and not ended.ok:
                    raise SetupError(f"the start command ended with status {ended.exit_code}")
                if is_ready:
                    return
                if time.monotonic() > deadline:
                    raise SetupError(f"the ready command did not succeed in {_READY_SECONDS} s")
                await asyncio.sleep(0.5)
        finally:
            if process:
                process.detach()

    async def _finish(self, steps: Steps, stage: Stage) -> str:
        async with steps.clone(stage, is_online=True) as sandbox:
            await sandbox.update(user=stage.user or "root", cwd=stage.cwd or None)
            await sandbox.close_context()  # a parent's may be another user's
            with contextlib.suppress(SetupError):  # it need not have Python
                await sandbox.run_code("", timeout=_READY_SECONDS)
            await self._await_ready(sandbox, stage)
            (await sandbox.checkpoint(source := new_source())).close()
        return source

    async def run(self, catalog: Catalog, settings: Settings) -> None:
        options: BuildOptions = {
            "cpus": self.cpus or settings.cpus,
            "memory": self.memory or settings.memory or "512M",
            "kernel": settings.kernel,
            "unsafe_without": settings.unsafe_without,
            "allow": settings.allow,
            "on_progress": self.note,
            "on_output": self._show,
        }
        steps = Steps(options)
        self.cached = steps.cached
        try:
            stage = await self._begin(steps, catalog, settings)
            for number, step in enumerate(self._steps, 1):
                self._step = str(number)
                await self._follow(steps, stage, step)
            self._step = "finalize"
            source = await self._finish(steps, stage)
            made = Template(
                self.template_id,
                source,
                self.tenant,
                self.name,
                user=stage.user,
                cwd=stage.cwd,
                env=stage.env,
                steps=steps.cached,
            )
            await catalog.replace([], [dataclasses.replace(made, tag=tag) for tag in self.tags])
            self.status = "ready"
        except (JiffyError, Refusal) as error:
            self.fail(str(error))
