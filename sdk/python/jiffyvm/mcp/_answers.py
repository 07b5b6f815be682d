"""What the tools share: their arguments' types, and the making of their answers."""

import base64
from typing import Annotated

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent
from pydantic import Field

from ._excerpt import Excerpt
from ._workspaces import Workspaces

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_MOST_IMAGE_BYTES = 4 << 20  # in one answer
_MOST_IMAGES = 8
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}

Name = Annotated[str, Field(pattern=_NAME)]
Workspace = Annotated[
    Name | None,
    Field(description="Any name, to keep files and state between calls. See the instructions."),
]
Timeout = Annotated[
    Annotated[float, Field(gt=0)] | None,
    Field(description="Seconds. The default is also the most that the server allows."),
]


def _image(data: bytes) -> ImageContent | None:
    for start, kind in _IMAGE_TYPES.items():
        if data.startswith(start):
            return ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=kind)
    return None


def attachable(files: list[bytes]) -> list[ImageContent]:
    images, room = [], _MOST_IMAGE_BYTES
    for data in files[:_MOST_IMAGES]:
        if len(data) <= room and (image := _image(data)):
            images.append(image)
            room -= len(data)
    return images


def answer(text: str, *images: ImageContent, failed: bool = False) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(type="text", text=text), *images]
    return CallToolResult(content=content, is_error=failed)


def report(notes: list[str], sections: dict[str, Excerpt]) -> str:
    parts = [f"{name}:\n{str(part).rstrip()}" for name, part in sections.items() if part.size]
    return "\n".join([*notes, *parts]) or "It ran, with no output."


class Toolbox:
    """The base of each group of tools."""

    def __init__(self, workspaces: Workspaces, timeout: float, output_limit: int) -> None:
        self._workspaces = workspaces
        self._timeout = timeout
        self._limit = output_limit

    def _lines(self, lines: list[str], if_none: str) -> CallToolResult:
        data = "\n".join(lines).encode(errors="surrogateescape")
        return answer(str(Excerpt(self._limit, data)) or if_none)
