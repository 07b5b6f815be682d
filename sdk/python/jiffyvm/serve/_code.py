"""E2B's code interpreter, over run_code and shell sessions. Carries guest-controlled bytes."""

import asyncio
import base64
import contextlib
import json
import secrets
import shlex
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..options import CodeOptions
from ..results import Display, Execution, Output
from ._api import answer
from ._box import Box
from ._fields import LARGE, SMALL, Fields
from ._fleet import Fleet
from ._refusals import Refusal, unsupported
from ._streams import Emit, Stream

_LANGUAGES = ("python", "bash")  # each is also the id of its default context
_MOST_CONTEXTS = 32
_MOST_BACKLOG = 16 << 20  # of output that a slow client has not taken
_LINE_COST = 100
_SETUP_SECONDS = 120

Line = dict[str, Any]
Context = dict[str, str]  # id, language and cwd; and for bash, the name of its session


def _language(given: str) -> str:
    if (language := given.lower() or "python") not in _LANGUAGES:
        raise unsupported(f"the language {given[:40]!r}; it has python and bash")
    return language


def _error(name: str, value: str, traceback: str = "") -> Line:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def _result(shown: Display) -> Line:
    text = shown.text or None
    if text and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":  # as E2B shows a string
        text = text[1:-1]
    line: Line = {"type": "result", "is_main_result": shown.is_value, "text": text}
    line |= {
        form: getattr(shown, form) for form in ("html", "markdown", "svg", "latex", "javascript")
    }
    for form in "png", "jpeg", "pdf":
        if data := getattr(shown, form):
            line[form] = base64.b64encode(data).decode()
    with contextlib.suppress(ValueError, RecursionError):
        if shown.json and len(shown.json) <= SMALL:
            line["json"] = json.loads(shown.json, parse_constant=str)
    return line


def _conclusion(ran: Execution) -> list[Line]:
    lines = [_result(shown) for shown in ran.displays]
    if ran.restarted:
        lines.append(_output("stderr", "The interpreter had ended, and its variables were lost.\n"))
    if ran.error:
        lines.append(_error(ran.error.name, ran.error.message, ran.error.traceback))
    elif ran.state_lost:
        cause = "ran out of memory" if ran.oom_killed else "ended"
        lines.append(_error("UnexpectedEndOfExecution", f"the interpreter {cause}"))
    return lines


def _output(stream: str, text: str) -> Line:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def _interpreter(context: Context) -> str | None:
    return None if context["id"] == "python" else context["id"]


async def _run_bash(
    box: Box, context: Context, code: str, own: dict[str, str], options: CodeOptions
) -> list[Line]:
    result = await box.sandbox.run(code, session=context["session"], **options)
    if names := [name for name in own if name not in box.env]:  # which were for this call only
        await box.sandbox.run(f"unset {shlex.join(names)}", session=context["session"])
    return [] if result.ok else [_error("", str(result.exit_code))]


async def _stream(
    emit: Emit, run: Callable[[Callable[[Output], None]], Awaitable[list[Line]]]
) -> None:
    """The code does not wait for a slow client, which is told if it has missed output."""
    queue: asyncio.Queue[Line | None] = asyncio.Queue()
    backlog = missed = 0

    def show(output: Output) -> None:
        nonlocal backlog, missed
        if backlog > _MOST_BACKLOG:
            missed += len(output.data)
        elif output.text:
            backlog += len(output.text) + _LINE_COST
            queue.put_nowait(_output(output.stream, output.text))

    running = asyncio.ensure_future(run(show))
    running.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while line := await queue.get():
            backlog -= len(line["text"]) + _LINE_COST
            await emit(json.dumps(line).encode() + b"\n")
    finally:
        if running.cancel():
            await asyncio.wait([running])
    gaps = [_output("stderr", f"{missed} bytes of output came too fast, and are missing.\n")]
    for line in [*(gaps if missed else []), *running.result(), {"type": "end_of_execution"}]:
        await emit(json.dumps(line).encode() + b"\n")


class CodeRoutes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def routes(self) -> list[Route]:
        return [
            Route("/execute", self.execute, methods=["POST"]),
            Route("/contexts", self.create, methods=["POST"]),
            Route("/contexts", self.list_contexts, methods=["GET"]),
            Route("/contexts/{id}", self.remove, methods=["DELETE"]),
            Route("/contexts/{id}/restart", self.restart, methods=["POST"]),
        ]

    async def _enter(self, box: Box, context: Context) -> None:
        """Starts it anew, in its folder."""
        if context["language"] == "bash":
            context["session"] = f"e2b-{secrets.token_hex(8)}"
            entered = await box.sandbox.run(
                ":", session=context["session"], cwd=context["cwd"], timeout=_SETUP_SECONDS
            )
            failure = "" if entered.ok else entered.stderr
        else:
            code = f"__import__('os').chdir({context['cwd']!r})"
            ran = await box.sandbox.run_code(
                code, context=_interpreter(context), timeout=_SETUP_SECONDS
            )
            failure = "" if ran.ok else ran.error.message if ran.error else "it did not start"
        if failure:
            await self._leave(box, context)
            raise Refusal(400, f"cannot start the context in {context['cwd']}: {failure[:200]}")
        box.record.contexts[context["id"]] = context
        box.cell_counts[context["id"]] = 0
        self._fleet.save(box)

    async def _leave(self, box: Box, context: Context) -> None:
        if context["language"] == "python":
            await box.sandbox.close_context(_interpreter(context))

    async def _find(self, box: Box, name: str) -> Context:
        if name not in box.record.contexts and name in _LANGUAGES:
            await self._enter(
                box, {"id": name, "language": name, "cwd": await box.locate("", None)}
            )
        if name not in box.record.contexts:
            raise Refusal(404, f"Context {name[:64]} not found")
        return box.record.contexts[name]

    async def execute(self, request: Request) -> Response:
        box: Box = request.scope["box"]
        fields = await Fields.read(request, LARGE)
        code, own = fields.get("code", ""), fields.mapping("env_vars")
        context = await self._find(
            box, fields.get("context_id", "") or _language(fields.get("language", ""))
        )

        async def run(show: Callable[[Output], None]) -> list[Line]:
            options: CodeOptions = {"env": box.env | own, "on_output": show, "output_limit": 1024}
            if context["language"] == "bash":
                return await _run_bash(box, context, code, own, options)
            return _conclusion(
                await box.sandbox.run_code(code, context=_interpreter(context), **options)
            )

        async def produce(emit: Emit) -> None:
            box.cell_counts[context["id"]] += 1
            count = {
                "type": "number_of_executions",
                "execution_count": box.cell_counts[context["id"]],
            }
            await emit(json.dumps(count).encode() + b"\n")
            await _stream(emit, run)

        return Stream(produce, {"content-type": "application/x-ndjson"})

    async def create(self, request: Request) -> Response:
        box: Box = request.scope["box"]
        fields = await Fields.read(request)
        if len(box.record.contexts) >= _MOST_CONTEXTS:
            raise Refusal(429, f"a sandbox may have {_MOST_CONTEXTS} contexts; remove one")
        context = {"id": secrets.token_hex(16), "language": _language(fields.get("language", ""))}
        context["cwd"] = await box.locate(fields.get("cwd", ""), None)
        await self._enter(box, context)
        return answer(context)

    async def list_contexts(self, request: Request) -> Response:
        box: Box = request.scope["box"]
        cwd = await box.locate("", None)
        usual = {name: {"id": name, "language": name, "cwd": cwd} for name in _LANGUAGES}
        return answer(list((usual | box.record.contexts).values()))

    async def remove(self, request: Request) -> Response:
        box: Box = request.scope["box"]
        await self._leave(box, context := await self._find(box, request.path_params["id"]))
        box.record.contexts.pop(context["id"], None)
        self._fleet.save(box)
        return answer({})

    async def restart(self, request: Request) -> Response:
        box: Box = request.scope["box"]
        await self._leave(box, context := await self._find(box, request.path_params["id"]))
        await self._enter(box, context)
        return answer({})
