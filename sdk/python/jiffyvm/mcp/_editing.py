"""The tools for files. A model reads their docstrings. Carries guest-controlled bytes."""

import asyncio
import base64
import binascii
import contextlib
import io
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from mcp.types import CallToolResult
from pydantic import Field

from .. import _values as values
from .._compatibility import time_limit
from .._files import AsyncFiles
from ..errors import InvalidError, LimitError, NotFoundError
from ._answers import Toolbox, Workspace, answer, attachable
from ._excerpt import Excerpt

_MOST_FILE_BYTES = 16 << 20
_MARKS = {"file": "", "folder": "/", "symlink": "@", "other": "|"}

Encoding = Literal["text", "base64"]
Overlay = Annotated[str, Field(description="The shared folder, or a path below it.")]


def _replace(data: bytes, old: bytes, new: bytes, everywhere: bool) -> bytes:
    if b"\r\n" in data and data.count(b"\n") == data.count(b"\r\n"):  # the file keeps its kind
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    count = data.count(old)
    if count == 0:
        raise InvalidError("`old` is not in the file; copy it exactly, with its indentation")
    if count > 1 and not everywhere:
        raise InvalidError(f"`old` is in the file {count} times; add context, or set replace_all")
    return data.replace(old, new)


class EditingTools(Toolbox):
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
                await self._workspaces.abandon(sandbox)
                raise LimitError(f"it timed out after {self._timeout:g} s") from None

    async def read_file(
        self,
        path: str,
        workspace: Workspace = None,
        encoding: Annotated[Encoding, Field(description="base64 gives the exact bytes.")] = "text",
        first_line: Annotated[int, Field(ge=1, description="Counted from 1.")] = 1,
        lines: Annotated[int | None, Field(ge=1, description="How many. Default: all.")] = None,
    ) -> CallToolResult:
        """Read a file, or a range of its lines. A PNG or JPEG file comes as an image."""
        async with self._files(path, workspace, opens=False) as files:
            data = await files.read_bytes(path, limit=_MOST_FILE_BYTES)
        if first_line > 1 or lines:
            every = io.BytesIO(data).readlines()
            if first_line > max(1, len(every)):
                raise InvalidError(f"the file has only {len(every)} lines")
            data = b"".join(every[first_line - 1 :][:lines])
        if encoding == "base64":
            if len(data) > self._limit:
                raise LimitError(f"it has {len(data)} bytes; split it into {self._limit} at most")
            return answer(base64.b64encode(data).decode())
        if images := attachable([data]):
            return answer(f"An image of {len(data)} bytes.", *images)
        return answer(str(Excerpt(self._limit, data)))

    async def write_file(
        self,
        path: str,
        content: str,
        workspace: Workspace = None,
        encoding: Annotated[Encoding, Field(description="How `content` is given.")] = "text",
    ) -> CallToolResult:
        """Write a file in a workspace, creating missing folders. A new name opens a workspace."""
        data: str | bytes = content
        if encoding == "base64":
            try:
                data = base64.b64decode("".join(content.split()), validate=True)
            except (binascii.Error, ValueError) as error:
                raise InvalidError(f"content is not base64: {error}") from None
        async with self._files(path, self._workspaces.lasting(workspace), opens=True) as files:
            await files.write(path, data)
        return answer("Written.")

    async def edit_file(
        self,
        path: str,
        old: Annotated[str, Field(min_length=1, description="Text that is in the file once.")],
        new: Annotated[str, Field(description="What takes its place.")],
        workspace: Workspace = None,
        replace_all: bool = False,
    ) -> CallToolResult:
        """Replace a piece of text in a file of a workspace."""
        pieces = values.content("old", old), values.content("new", new)
        async with self._files(path, self._workspaces.lasting(workspace), opens=True) as files:
            data = await files.read_bytes(path, limit=_MOST_FILE_BYTES)
            await files.write(path, _replace(data, *pieces, replace_all))
        return answer("Edited.")

    async def list_files(self, path: str = ".", workspace: Workspace = None) -> CallToolResult:
        """List a folder, with each file's size. A folder ends with /, and a link with @."""
        async with self._files(path, workspace, opens=False) as files:
            entries = await files.list(path)
        names = [
            f"{each.name}{_MARKS[each.type]}" + (f"\t{each.size}" if each.type == "file" else "")
            for each in entries
        ]
        return self._lines(names, "It is empty.")

    async def list_changes(self, path: Overlay, workspace: Workspace = None) -> CallToolResult:
        """List what a workspace has added, changed or deleted in a shared folder."""
        async with self._files(path, self._workspaces.lasting(workspace), opens=False) as files:
            changes = await files.diff(path)
        return self._lines([f"{each.kind} {each.path}" for each in changes], "Nothing has changed.")

    async def apply_changes(self, path: Overlay, workspace: Workspace = None) -> CallToolResult:
        """Hand your work in: make those changes to the user's own folder."""
        async with self._files(path, self._workspaces.lasting(workspace), opens=False) as files:
            await files.apply(path)
        return answer("Applied.")
