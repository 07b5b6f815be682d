"""E2B's service process.Process: commands and terminals. Carries guest-controlled bytes."""

import asyncio
import base64
import contextlib
import signal

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._cell import FOLDER
from .._process import AsyncProcess
from ..errors import JiffyError
from ..results import ProcessInfo, Result
from ._box import Box
from ._fields import LARGE, Fields
from ._refusals import Refusal
from ._streams import (
    STREAM_TYPE,
    Call,
    Tell,
    check_type,
    frame,
    last_frame,
    read_frames,
    streaming,
    unary,
)

_SIGNALS: dict[object, int] = {"SIGNAL_SIGTERM": 15, "SIGNAL_SIGKILL": 9, 15: 15, 9: 9}
_REMEMBERED = 256  # commands of each sandbox, with their tags
_MOST_REMEMBERED_BYTES = 16 << 10


def _window(pty: Fields) -> tuple[int, int]:
    size = pty.part("size")
    return size.number("rows", 0, 0, 65535) or 24, size.number("cols", 0, 0, 65535) or 80


def _ending(result: Result) -> dict[str, object]:
    """In the words of Go, which E2B's agent is written in."""
    if result.signal:
        status = f"signal: {(signal.strsignal(result.signal) or str(result.signal)).lower()}"
        return {"exitCode": -1, "exited": False, "status": status, "error": status}
    status = f"exit status {result.exit_code}"
    return {"exitCode": result.exit_code, "exited": True, "status": status} | (
        {} if result.ok else {"error": status}
    )


async def _relay(process: AsyncProcess, has_terminal: bool, tell: Tell) -> None:
    await tell({"event": {"start": {"pid": await process.started()}}})
    async for output in process:
        data = {"pty" if has_terminal else output.stream: base64.b64encode(output.data).decode()}
        await tell({"event": {"data": data}})
    if (result := await process.wait()).timed_out:
        raise Refusal(408, "the command timed out, and was killed")
    await tell({"event": {"end": _ending(result)}})


async def start(call: Call, tell: Tell) -> None:
    """As in E2B, the call's time-out kills the command, and a client that leaves does not."""
    box, fields, config = call.box, call.fields, call.fields.part("process")
    has_terminal = fields.raw.get("pty") is not None
    env, tag, cwd = config.mapping("envs"), fields.get("tag", ""), config.get("cwd", "")
    process = await box.sandbox.spawn(
        [config.text("cmd"), *config.texts("args")],
        hold_input=has_terminal or fields.get("stdin", True),
        timeout=call.timeout,
        env=box.env | env,
        cwd=await box.locate(cwd, call.user),
        user=box.user(call.user),
        terminal=_window(fields.part("pty")) if has_terminal else None,
        output_limit=1,
    )
    try:
        known = {"tag": tag, "envs": env, "cwd": cwd}
        if len(repr(known)) > _MOST_REMEMBERED_BYTES:
            known = {"tag": tag[:1000]}
        box.commands[await process.started()] = known
        if len(box.commands) > _REMEMBERED:
            del box.commands[next(iter(box.commands))]
        await _relay(process, has_terminal, tell)
        box.commands.pop(await process.started(), None)
    finally:
        process.detach()


async def _select(box: Box, selector: Fields, must_run: bool = True) -> ProcessInfo:
    number, tag = selector.get("pid", 0), selector.get("tag", "")
    for info in reversed(await box.sandbox.processes()):
        is_named = box.commands.get(info.id, {}).get("tag") == tag if tag else info.id == number
        if is_named and (info.running or not must_run):
            return info
    raise Refusal(404, f"process {tag[:100] or number} not found")


async def connect(call: Call, tell: Tell) -> None:
    info = await _select(call.box, call.fields.part("process"), must_run=False)
    async with await call.box.sandbox.process(info.id, replay=False, output_limit=1) as process:
        await _relay(process, info.has_terminal, tell)


async def list_running(call: Call) -> object:
    found = []
    for info in await call.box.sandbox.processes():
        words = [word.encode(errors="replace").decode() for word in info.arguments] or [""]
        if info.running and not words[0].startswith(FOLDER):
            known = call.box.commands.get(info.id, {})
            config = {"cmd": words[0], "args": words[1:], "envs": known.get("envs", {})}
            config |= {"cwd": known.get("cwd") or None}
            found.append({"pid": info.id, "tag": known.get("tag") or None, "config": config})
    return {"processes": found}


async def send_signal(call: Call) -> None:
    given = call.fields.raw.get("signal")
    if not isinstance(given, str | int) or given not in _SIGNALS:
        raise Refusal(400, "the signal is SIGNAL_SIGTERM or SIGNAL_SIGKILL")
    info = await _select(call.box, call.fields.part("process"))
    await call.box.sandbox.send_signal(info.id, _SIGNALS[given])


async def _feed(box: Box, number: int, process: AsyncProcess) -> None:
    try:
        with contextlib.suppress(JiffyError):
            await process.wait()
    finally:
        del box.feeders[number]
        process.detach()


async def _feeder(box: Box, selector: Fields) -> AsyncProcess:
    """One handle takes all the input of a command, which keeps that in order."""
    async with box.feeding:
        if (number := selector.get("pid", 0)) not in box.feeders:
            info = await _select(box, selector)
            if not info.has_input:
                raise Refusal(400, "the command's input is closed; start it with stdin set to true")
            if (number := info.id) not in box.feeders:
                process = await box.sandbox.process(
                    number, stdin=True, replay=False, output_limit=1
                )
                box.feeders[number] = process
                box.adopt(asyncio.create_task(_feed(box, number, process)))
        return box.feeders[number]


async def _write(process: AsyncProcess, given: Fields) -> None:
    try:  # protobuf's JSON allows both alphabets, and no padding
        text = given.get("stdin", "") or given.get("pty", "")
        data = base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise Refusal(400, "the input is not base64") from None
    await process.drain()
    process.write(data)


async def send_input(call: Call) -> None:
    await _write(await _feeder(call.box, call.fields.part("process")), call.fields.part("input"))


async def stream_input(request: Request) -> Response:
    check_type(request, STREAM_TYPE)
    process = None
    async for fields in read_frames(request, LARGE):
        if "start" in fields.raw:
            process = await _feeder(request.scope["box"], fields.part("start").part("process"))
        elif "data" in fields.raw:
            if not process:
                raise Refusal(400, "the first frame must name the command")
            await _write(process, fields.part("data").part("input"))
    return Response(frame({}) + last_frame(), media_type=STREAM_TYPE)


async def close_input(call: Call) -> None:
    (await _feeder(call.box, call.fields.part("process"))).close_input()


async def resize(call: Call) -> None:
    process = await _feeder(call.box, call.fields.part("process"))
    if call.fields.raw.get("pty") is not None:
        process.resize(*_window(call.fields.part("pty")))


_KEEPALIVE: object = {"event": {"keepalive": {}}}
ROUTES = [
    streaming("/process.Process/Start", start, _KEEPALIVE),
    streaming("/process.Process/Connect", connect, _KEEPALIVE),
    unary("/process.Process/List", list_running),
    unary("/process.Process/SendSignal", send_signal),
    unary("/process.Process/SendInput", send_input, LARGE),
    unary("/process.Process/CloseStdin", close_input),
    unary("/process.Process/Update", resize),
    Route("/process.Process/StreamInput", stream_input, methods=["POST"]),
]
