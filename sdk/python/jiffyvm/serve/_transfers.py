"""GET and POST /files, a piece at a time. Reads clients' bytes, and carries a guest's."""

import base64
import hashlib
import hmac
import posixpath
import time
import urllib.parse
import zlib
from collections.abc import AsyncIterator, Iterable

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._files import AsyncFiles
from ._api import answer
from ._box import Box
from ._fields import check_length, query_number, too_large
from ._filesystem import clean
from ._refusals import Refusal, unsupported
from ._streams import Emit, Stream

_PIECE = 2 << 20
_MOST_FILES = 10_000
_MOST_HEADER_BYTES = 16 << 10  # of one part


def find_signer(request: Request, boxes: Iterable[Box]) -> Box | None:
    """For download_url and upload_url, whose users have no token."""
    query = request.query_params
    given, expiry = (
        query.get("signature", "").encode(errors="replace"),
        query.get("signature_expiration"),
    )
    operation = "read" if request.method == "GET" else "write"
    start = f"{query.get('path', '')}:{operation}:{query.get('username', '')}:"
    hashed, end = (
        hashlib.sha256(start.encode(errors="replace")),
        f":{expiry[:20]}" if expiry else "",
    )
    for box in boxes if given else ():
        (whole := hashed.copy()).update((box.record.token + end).encode(errors="replace"))
        if hmac.compare_digest(b"v1_" + base64.b64encode(whole.digest()).rstrip(b"="), given):
            if query_number(request, "signature_expiration", 1 << 40) < time.time():
                raise Refusal(401, "signature is already expired")
            return box
    return None


async def download(request: Request) -> Response:
    box: Box = request.scope["box"]
    files, query = box.sandbox.files, request.query_params
    path = await box.locate(query.get("path", ""), query.get("username"))
    piece = await files.read_range(path, 0, _PIECE)
    name = urllib.parse.quote(clean(posixpath.basename(path)))
    headers = {  # a browser must not take a guest's file for a page of this server's
        "content-type": "application/octet-stream",
        "content-disposition": f"attachment; filename*=utf-8''{name}",
        "x-content-type-options": "nosniff",
    }
    if len(piece) < _PIECE:
        return Response(piece, headers=headers)
    if (await files.stat(await files.resolve(path))).type != "file":
        raise Refusal(400, f"{path} is not a regular file")

    async def produce(emit: Emit) -> None:
        await emit(piece)
        offset = _PIECE
        while more := await files.read_range(path, offset, _PIECE):
            await emit(more)
            offset += len(more)

    return Stream(produce, headers)


async def read_pieces(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body, unpacked if it comes with gzip. The limit holds before and after that."""
    check_length(request, limit)
    if (coding := request.headers.get("content-encoding", "identity")) not in ("identity", "gzip"):
        raise unsupported("any content encoding but gzip")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16) if coding == "gzip" else None
    received = unpacked = 0
    async for piece in request.stream():
        if (received := received + len(piece)) > limit:
            raise too_large(limit)
        if not unpacker:
            yield piece
            continue
        try:
            while part := unpacker.decompress(piece, _PIECE):
                if (unpacked := unpacked + len(part)) > limit:
                    raise too_large(limit)
                yield part
                piece = unpacker.unconsumed_tail
        except zlib.error:
            raise Refusal(400, "the body is not valid gzip") from None
        if unpacker.unused_data:
            raise Refusal(400, "the body goes on after the end of its gzip")
    if unpacker and not unpacker.eof:
        raise Refusal(400, "the body's gzip is cut short")


class _Sink:
    """A file of the guest's. One that fits in a piece is touched only once it has all arrived."""

    def __init__(self, files: AsyncFiles, path: str) -> None:
        self._files, self._path = files, path
        self._held = bytearray()
        self._has_begun = False

    async def _flush(self) -> None:
        await (self._files.append if self._has_begun else self._files.write)(
            self._path, bytes(self._held)
        )
        self._held.clear()
        self._has_begun = True

    async def take(self, data: bytes) -> None:
        self._held += data
        if len(self._held) >= _PIECE:
            await self._flush()

    async def finish(self) -> dict[str, str]:
        await self._flush()
        return {
            "name": clean(posixpath.basename(self._path)),
            "type": "file",
            "path": clean(self._path),
        }


class _Form:
    """Turns a multipart body into events: a file's name, then its bytes, then None."""

    def __init__(self, boundary: bytes) -> None:
        self.is_complete = False
        self._events: list[str | bytes | None] = []
        self._headers = bytearray()
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._take_header,
                "on_header_value": self._take_header,
                "on_header_end": lambda: self._take_header(b"\n", 0, 1),
                "on_headers_finished": self._begin_file,
                "on_part_data": lambda data, start, end: self._events.append(data[start:end]),
                "on_part_end": lambda: self._events.append(None),
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        )

    def _take_header(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > _MOST_HEADER_BYTES:
            raise too_large(_MOST_HEADER_BYTES)

    def _begin_file(self) -> None:
        name, label = b"", b"content-disposition"
        for line in bytes(self._headers).split(b"\n"):
            if line.lower().startswith(label):
                name = parse_options_header(line[len(label) :])[1].get(b"filename", b"")
        self._headers.clear()
        self._events.append(name.replace(b"%22", b'"').decode(errors="surrogateescape"))

    def take(self, data: bytes) -> list[str | bytes | None]:
        self._parser.write(data)
        events, self._events = self._events, []
        return events


class Transfers:
    def __init__(self, limit: int) -> None:
        self._limit = limit

    def routes(self) -> list[Route]:
        return [
            Route("/files", download, methods=["GET"]),
            Route("/files", self.upload, methods=["POST"]),
        ]

    async def _open(self, request: Request, name: str) -> _Sink:
        box: Box = request.scope["box"]
        user = request.query_params.get("username")
        if not (path := request.query_params.get("path") or name):
            raise Refusal(400, "a file has no path")
        return _Sink(box.files(user), await box.locate(path, user))

    async def _upload_form(self, request: Request, form: _Form) -> list[dict[str, str]]:
        written: list[dict[str, str]] = []
        async for piece in read_pieces(request, self._limit):
            for event in form.take(piece):
                if isinstance(event, str):
                    if len(written) == (1 if "path" in request.query_params else _MOST_FILES):
                        raise Refusal(
                            400, f"a request may bring {_MOST_FILES} files, or with a path one"
                        )
                    sink = await self._open(request, event)
                elif event is None:
                    written.append(await sink.finish())
                else:
                    await sink.take(event)
        if not form.is_complete:
            raise Refusal(400, "the form is cut short")
        return written

    async def upload(self, request: Request) -> Response:
        if any(name.startswith("x-metadata-") for name in request.headers):
            raise unsupported("metadata on files")
        kind, parameters = parse_options_header(request.headers.get("content-type"))
        if kind == b"multipart/form-data":
            try:
                return answer(
                    await self._upload_form(request, _Form(parameters.get(b"boundary", b"")))
                )
            except FormParserError:
                raise Refusal(400, "the form is malformed") from None
        sink = await self._open(request, "")
        async for piece in read_pieces(request, self._limit):
            await sink.take(piece)
        return answer([await sink.finish()])
