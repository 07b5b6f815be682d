"""A sandbox for Inspect AI: Task(sandbox="jiffy"), or ("jiffy", a source or a JiffyConfig).

A source is a snapshot, an image, or the path of a Dockerfile. Carries guest-controlled bytes.
"""

import errno
import pathlib
import posixpath
import shlex
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    sandboxenv,
)
from pydantic import BaseModel

from .._sandbox import AsyncSandbox
from ..builder import build_image
from ..builder._steps import digest
from ..errors import GuestError, InvalidError, LimitError, NotFoundError

_NOT_STARTED, _NOT_EXECUTABLE = 125, 126


class JiffyConfig(BaseModel, frozen=True, extra="forbid"):
    """As for jiffyvm.Sandbox. `allow` and `net` serve a Dockerfile's build too."""

    source: str = "default"
    cpus: int | None = None
    memory: str | None = None
    disk_size: str | None = None
    allow: tuple[str, ...] | None = None
    net: bool | None = None
    volumes: tuple[str, ...] | None = None
    user: str | None = None
    cwd: str | None = None


def _settings(config: SandboxEnvironmentConfigType | None) -> JiffyConfig:
    if isinstance(config, JiffyConfig):
        return config
    if isinstance(config, BaseModel) or (config or "").endswith((".yaml", ".yml")):
        raise InvalidError("Jiffy runs no Compose file; give a snapshot, an image or a Dockerfile")
    return JiffyConfig(source=config or "default")


def _image_for(source: str) -> str | None:
    """The name that a Dockerfile's image gets."""
    path = pathlib.Path(source)
    return f"inspect-{digest(str(path.resolve()))[:16]}" if path.is_file() else None


@sandboxenv(name="jiffy")
class JiffySandboxEnvironment(SandboxEnvironment):
    """Each sample gets a VM of its own, which is `sandbox`."""

    def __init__(self, sandbox: AsyncSandbox, folder: str) -> None:
        super().__init__()
        self.sandbox, self._folder = sandbox, folder

    @classmethod
    def config_files(cls) -> list[str]:
        return ["Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return JiffyConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 32

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        settings = _settings(config)
        if image := _image_for(settings.source):
            path = pathlib.Path(settings.source)
            await build_image(
                image,
                path.parent,
                {
                    "dockerfile": path,
                    "allow": settings.allow,
                    "net": settings.net,
                    "memory": settings.memory,
                },
            )

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _settings(config)
        source = _image_for(settings.source) or settings.source
        options = settings.model_dump(exclude={"source"})
        sandbox = await AsyncSandbox(
            source, labels={"inspect-task": ascii(task_name)[1:-1][:200]}, **options
        )
        try:
            return {"default": cls(sandbox, await sandbox.files.resolve("."))}
        except BaseException:
            await sandbox.close()
            raise

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).sandbox.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            result = await self.sandbox.run(
                cmd,
                input=input,
                cwd=posixpath.join(self._folder, cwd or ""),
                env=env,
                user=user,
                timeout=timeout or None,
                output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
            )
        except (GuestError, NotFoundError) as error:  # such as a user or a folder that is missing
            await self.sandbox.check()
            return ExecResult(False, _NOT_STARTED, "", str(error))
        if result.timed_out:
            raise TimeoutError(f"{shlex.join(cmd)[:200]} timed out after {timeout} s")
        if result.exit_code == _NOT_EXECUTABLE and result.stderr.startswith(
            f"jiffy: {cmd[0]}: Permission"
        ):
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        if result.truncated:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, result.stdout + result.stderr)
        return ExecResult(result.ok, result.exit_code, result.stdout, result.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        await self.sandbox.files.as_user(user or "").write(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        files, limits = self.sandbox.files.as_user(user or ""), SandboxEnvironmentLimits
        try:
            data = await files.read_bytes(file, limit=limits.MAX_READ_FILE_SIZE)
        except LimitError:
            await self.sandbox.check()
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        return data.decode() if text else data
