"""The tools, whose docstrings a model reads. Carries guest-controlled bytes: their answers."""

import asyncio
import base64
import binascii
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from .. import __version__
from .._compatibility import time_limit
from .._files import AsyncFiles
from ..errors import InvalidError, JiffyError, LimitError, NotFoundError
from ..options import CodeOptions
from ._excerpt import Excerpt
from ._workspaces import Workspaces

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_MOST_FILE_BYTES = 16 << 20
_MOST_IMAGE_BYTES = 4 << 20  # in one answer
_MOST_IMAGES = 8
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}

Name = Annotated[str, Field(pattern=_NAME, description="The name of a workspace.")]
Workspace = Annotated[
    Annotated[str, Field(pattern=_NAME)] | None,
    Field(description="Any name, to keep files and state between calls. Default: a fresh VM."),
]
Timeout = Annotated[
    Annotated[float, Field(gt=0)] | None,
    Field(description="Seconds. The default is also the most that the server allows."),
]
Encoding = Literal["text", "base64"]
Tool = Callable[..., Awaitable[CallToolResult]]


def _image(data: bytes) -> ImageContent | None:
    for start, kind in _IMAGE_TYPES.items():
        if data.startswith(start):
            return ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=kind)
    return None


def _images(files: list[bytes]) -> list[ImageContent]:
    images, room = [], _MOST_IMAGE_BYTES
    for data in files[:_MOST_IMAGES]:
        if len(data) <= room and (image := _image(data)):
            images.append(image)
            room -= len(data)
    return images


def _answer(text: str, *images: ImageContent, failed: bool = False) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(type="text", text=text), *images]
    return CallToolResult(content=content, is_error=failed)


def _report(notes: list[str], sections: dict[str, Excerpt]) -> str:
    parts = [f"{name}:\n{str(part).rstrip()}" for name, part in sections.items() if part.size]
    return "\n".join([*notes, *parts]) or "It ran, with no output."


def _explaining(tool: Tool) -> Tool:
    """The SDK hides the message of any other exception from the model."""

    @functools.wraps(tool)
    async def explain(**arguments: Any) -> CallToolResult:
        try:
            return await tool(**arguments)
        except JiffyError as error:
            raise ToolError(str(error)) from error

    return explain


class _StrictServer(MCPServer[None]):
    """The SDK ignores an argument that a tool lacks, so a misspelt workspace is a fresh VM."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(f"{name} has no argument {unknown[0]!r}; it has {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


class Tools:
    def __init__(self, workspaces: Workspaces, timeout: float, output_limit: int) -> None:
        self._workspaces = workspaces
        self._timeout = timeout
        self._limit = output_limit

    def _seconds(self, asked: float | None) -> float:
        return min(asked or self._timeout, self._timeout)

    def _streams(self) -> tuple[dict[str, Excerpt], CodeOptions]:
        streams = {"stdout": Excerpt(self._limit), "stderr": Excerpt(self._limit)}
        return streams, {
            "output_limit": 1024,  # enough for an error's message
            "on_output": lambda output: streams[output.stream].take(output.data),
        }

    @contextlib.asynccontextmanager
    async def _files(
        self, path: str, workspace: str | None, opens: bool
    ) -> AsyncIterator[AsyncFiles]:
        """Only closing its VM ends a file operation, so a pipe or a device is refused ahead."""
        async with self._workspaces.use(workspace, opens) as sandbox:
            try:
                async with time_limit(self._timeout):
                    with contextlib.suppress(NotFoundError):
                        if (await sandbox.files.stat(path)).type == "other":
                            raise InvalidError("that is no regular file; use run_command")
                    yield sandbox.files
            except asyncio.TimeoutError:
                await sandbox.close()
                raise LimitError(f"it timed out after {self._timeout:g} s") from None

    async def run_command(
        self,
        command: Annotated[str, Field(description="A command line for /bin/sh.")],
        workspace: Workspace = None,
        timeout: Timeout = None,
        cwd: Annotated[str | None, Field(description="The folder to run it in.")] = None,
        stdin: Annotated[str | None, Field(description="Its standard input.")] = None,
    ) -> CallToolResult:
        """Run a shell command in an isolated Linux VM. Returns its exit code and output."""
        seconds, (streams, options) = self._seconds(timeout), self._streams()
        options["cwd"] = cwd
        async with self._workspaces.use(workspace) as sandbox:
            result = await sandbox.run(command, timeout=seconds, input=stdin, **options)
        notes = [f"exit code: {result.exit_code}"]
        if result.timed_out:
            notes.append(f"It timed out after {seconds:g} s, and was killed.")
        if result.oom_killed:
            notes.append("The VM ran out of memory, and killed a process.")
        return _answer(_report(notes, streams), failed=not result.ok)

    async def run_python(
        self,
        code: Annotated[str, Field(description="Python source.")],
        workspace: Workspace = None,
        timeout: Timeout = None,
    ) -> CallToolResult:
        """Run Python in an isolated Linux VM, like a notebook's cell.

        Returns its output, the last expression's value, any traceback, and matplotlib's figures.
        """
        seconds, (streams, options) = self._seconds(timeout), self._streams()
        if workspace is None:  # the pool starts an interpreter once for all its clones
            async with self._workspaces.fresh_calls:
                ran = await self._workspaces.pool.run_code(code, timeout=seconds, **options)
        else:
            async with self._workspaces.use(workspace) as sandbox:
                ran = await sandbox.run_code(code, timeout=seconds, **options)
        notes, images = [], _images(ran.images)
        if ran.timed_out:
            notes.append(f"It timed out after {seconds:g} s, and was interrupted.")
        if ran.oom_killed:
            notes.append("The sandbox ran out of memory.")
        if ran.state_lost:
            notes.append("The interpreter ended, and its variables are lost.")
        if ran.restarted:
            notes.append("The interpreter had ended, so this ran without the earlier variables.")
        if ran.images:
            notes.append(f"figures: {len(images)} of {len(ran.images)} are attached")
        streams["value"] = Excerpt(self._limit, (ran.value or "").encode())
        streams["error"] = Excerpt(self._limit, (ran.error.traceback if ran.error else "").encode())
        return _answer(_report(notes, streams), *images, failed=not ran.ok)

    async def read_file(
        self,
        path: str,
        workspace: Workspace = None,
        encoding: Annotated[Encoding, Field(description="base64 gives the exact bytes.")] = "text",
    ) -> CallToolResult:
        """Read a file in a workspace, or in a fresh VM. A PNG or JPEG file comes as an image."""
        async with self._files(path, workspace, opens=False) as files:
            data = await files.read_bytes(path, limit=_MOST_FILE_BYTES)
        if encoding == "base64":
            if len(data) > self._limit:
                raise LimitError(f"it has {len(data)} bytes; split it into {self._limit} at most")
            return _answer(base64.b64encode(data).decode())
        if images := _images([data]):
            return _answer(f"An image of {len(data)} bytes.", *images)
        return _answer(str(Excerpt(self._limit, data)))

    async def write_file(
        self,
        path: str,
        content: str,
        workspace: Name,
        encoding: Annotated[Encoding, Field(description="How `content` is given.")] = "text",
    ) -> CallToolResult:
        """Write a file in a workspace, creating missing folders. A new name opens a workspace."""
        data: str | bytes = content
        if encoding == "base64":
            try:
                data = base64.b64decode("".join(content.split()), validate=True)
            except (binascii.Error, ValueError) as error:
                raise InvalidError(f"content is not base64: {error}") from None
        async with self._files(path, workspace, opens=True) as files:
            await files.write(path, data)
        return _answer("Written.")

    async def close_workspace(self, workspace: Name) -> CallToolResult:
        """End a workspace, and discard its files, processes and variables."""
        await self._workspaces.close(workspace)
        return _answer("Closed.")

    def server(self, reach: list[str], modules: list[str]) -> MCPServer[None]:
        facts = [
            "Each call gets a fresh Linux VM, which is then thrown away.",
            f"A call may take {self._timeout:g} s.",
            f"VMs can reach only: {', '.join(reach)}." if reach else "VMs have no network.",
        ]
        tools: list[Tool] = [self.run_command, self.run_python, self.read_file]
        if most := self._workspaces.most:
            facts.append(f"Calls that name the same workspace share one VM; {most} may be open.")
            tools += [self.write_file, self.close_workspace]
        if modules:
            facts.append(f"Python has already imported: {', '.join(modules)}.")
        server = _StrictServer(
            "jiffy", instructions=" ".join(facts), version=__version__, log_level="WARNING"
        )
        for tool in tools:
            hints = ToolAnnotations(
                read_only_hint=tool == self.read_file, open_world_hint=bool(reach)
            )
            server.add_tool(_explaining(tool), description=inspect.getdoc(tool), annotations=hints)
        return server
