"""The ASGI application. It finds whom a request is for, checks its credentials, and logs it."""

import asyncio
import contextlib
import hmac
import logging
import re
import time
from collections.abc import Coroutine
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from ..errors import InvalidError, JiffyError
from . import _commands, _filesystem, _ports
from ._api import SandboxRoutes
from ._box import Box
from ._code import CodeRoutes
from ._exchange import Exchange
from ._fleet import DEFAULT_TIMEOUT, Fleet
from ._refusals import Refusal, not_running, unsupported
from ._reports import Reports, write_line
from ._settings import Keys
from ._templates import UPLOADS, TemplateRoutes
from ._transfers import Transfers, find_signer

_ENVD_PORT = 49983
_SERVICES = {_ENVD_PORT: "envd", 49999: "code"}  # any other port is the guest's own
_MOST_REQUESTS = 128  # at once, to each service of a sandbox
_PORT = re.compile(r"[1-9][0-9]{0,4}")
_CUT = "the sandbox was killed or reached its end of life, or was paused, under this request"


async def _unknown(scope: Scope, _receive: Receive, _send: Send) -> None:
    raise unsupported(f"{scope.get('method', 'a WebSocket at')} {scope['path'][:100]}")


def _router(routes: list[Route]) -> Router:
    return Router(routes, redirect_slashes=False, default=_unknown)


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(), token.encode())


class Gate:
    def __init__(self, fleet: Fleet, keys: Keys, domain: str) -> None:
        self._fleet, self._keys = fleet, keys
        self._sandbox_host = re.compile(
            rf"(\d+)-(\w+)\.{re.escape(domain.partition(':')[0])}(:\d+)?"
        )
        self._reports = Reports(fleet)
        self._api = _router(
            [
                *SandboxRoutes(fleet, domain).routes(),
                *TemplateRoutes(fleet).routes(),
                Route("/health", self._health),
                Route("/metrics", self._reports.page),
            ]
        )
        health, transfers = Route("/health", self._health), Transfers(fleet.settings.max_upload)
        self._routers = {
            "envd": _router([*_commands.ROUTES, *_filesystem.ROUTES, *transfers.routes(), health]),
            "code": _router([*CodeRoutes(fleet).routes(), health]),
        }

    async def _health(self, request: Request) -> Response:
        if "box" in request.scope:
            await request.scope["box"].sandbox.check()
        return Response(status_code=204)

    def _destination(self, exchange: Exchange) -> tuple[str, int] | None:
        """A sandbox and a port: from the host name, or else from the headers or a signature."""
        headers, scope = exchange.headers, exchange.scope
        if match := self._sandbox_host.fullmatch(headers.get("host", "").lower()):
            port, name = match[1], match[2]
        elif name := headers.get("e2b-sandbox-id", ""):
            port = headers.get("e2b-sandbox-port", str(_ENVD_PORT))
        elif scope["type"] == "http" and scope["path"] == "/files":
            if box := find_signer(Request(scope), self._fleet.boxes.values()):
                return box.record.id, _ENVD_PORT
            raise Refusal(401, "the signature is not valid")
        else:
            return None
        if not _PORT.fullmatch(port) or int(port) > 65535:
            raise Refusal(400, "a port is a number from 1 to 65535")
        return name, int(port)

    @staticmethod
    def _refuse_browsers(exchange: Exchange) -> None:
        """A page could not send a key anyway, since no answer here has a header of CORS."""
        if "origin" in exchange.headers:
            raise Refusal(403, "this server takes no requests from web pages")

    async def _serve_api(self, exchange: Exchange) -> None:
        self._refuse_browsers(exchange)
        headers, scope = exchange.headers, exchange.scope
        if scope["path"] != "/health" and not scope["path"].startswith(UPLOADS):
            key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix(
                "Bearer "
            )
            if (tenant := self._keys.tenant(key)) is None:
                raise Refusal(401, "the API key is missing or wrong; set E2B_API_KEY")
            scope["tenant"] = tenant
        await self._api(scope, exchange.receive, exchange.send)

    def _admit(self, exchange: Exchange, box: Box) -> None:
        headers, record, scope = exchange.headers, box.record, exchange.scope
        has_token = _same(headers.get("x-access-token", ""), record.token)
        has_traffic_token = _same(headers.get("e2b-traffic-access-token", ""), record.traffic_token)
        if exchange.service == "port":
            if not (has_traffic_token or record.network.get("allowPublicTraffic", True)):
                raise Refusal(403, "this sandbox's ports need its traffic access token")
            return
        is_transfer = (exchange.service, scope["type"], scope["path"]) == ("envd", "http", "/files")
        if is_transfer and find_signer(Request(scope), [box]):
            return
        self._refuse_browsers(exchange)
        # The traffic token is shared with a port's visitors, so it must not run code.
        manages_contexts = exchange.service == "code" and scope["path"].startswith("/contexts")
        if not (has_token or (manages_contexts and has_traffic_token)):
            raise Refusal(401, "the sandbox's access token is missing or wrong")

    def _handler(self, exchange: Exchange, port: int) -> Coroutine[Any, Any, None]:
        scope, receive, send = exchange.scope, exchange.receive, exchange.send
        if exchange.service != "port":
            return self._routers[exchange.service](scope, receive, send)
        if scope["type"] == "websocket":
            return _ports.pass_socket(scope, receive, send, port)
        return _ports.pass_request(scope, receive, send, port, self._fleet.settings.max_upload)

    async def _serve_sandbox(self, exchange: Exchange, name: str, port: int) -> None:
        service = exchange.service = _SERVICES.get(port, "port")
        if not (box := self._fleet.boxes.get(name)):
            raise not_running()
        exchange.scope.update(box=box, tenant=box.record.tenant)
        self._admit(exchange, box)
        is_probe = service != "port" and exchange.scope["path"] == "/health"
        if not box.is_open and box.record.auto_resume and not is_probe:
            seconds = max(box.record.timeout, DEFAULT_TIMEOUT)
            await self._fleet.connect(box, min(seconds, self._fleet.settings.max_lifetime))
        if not box.is_open:
            raise not_running()
        if box.requests[service] >= _MOST_REQUESTS:
            raise Refusal(429, f"a sandbox takes {_MOST_REQUESTS} such requests at once")
        box.requests[service] += 1
        task = box.adopt(asyncio.create_task(self._handler(exchange, port)))
        try:
            await asyncio.wait([task])
            if task.cancelled():
                raise Refusal(502, _CUT)
            task.result()
        except JiffyError:
            if not await self._fleet.is_running(box):
                raise not_running() if is_probe else Refusal(502, _CUT) from None
            raise
        finally:
            task.cancel()
            box.requests[service] -= 1

    async def _serve(self, exchange: Exchange) -> Refusal | None:
        try:
            if destination := self._destination(exchange):
                await self._serve_sandbox(exchange, *destination)
            else:
                await self._serve_api(exchange)
        except Refusal as refusal:
            return refusal
        except JiffyError as error:
            if exchange.service != "api" or isinstance(error, InvalidError):
                return Refusal.of(error)
            logging.getLogger("jiffyvm").error("%s", error)  # which may name the host's files
            return Refusal(500, f"the server failed ({error.code}); its log says why")
        except HTTPException as error:
            return Refusal(error.status_code, error.detail)
        except ClientDisconnect:
            pass
        except Exception:
            logging.getLogger("jiffyvm").exception("a request failed")
            return Refusal(500, "the server failed; its log says why")
        return None

    def _log(self, exchange: Exchange, seconds: float) -> None:
        """With no query and no ticket, since those can be credentials."""
        scope, box = exchange.scope, exchange.scope.get("box")
        self._reports.count(exchange.service, exchange.status, seconds)
        write_line(
            {
                "client": scope["client"][0] if scope.get("client") else None,
                "tenant": scope.get("tenant"),
                "sandbox": box.record.id if box else None,
                "service": exchange.service,
                "method": scope.get("method", "WEBSOCKET"),
                "path": UPLOADS if scope["path"].startswith(UPLOADS) else scope["path"][:200],
                "status": exchange.status,
                "ms": round(seconds * 1000, 1),
                "error": exchange.failure and exchange.failure[:300],
            }
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, exchange = time.monotonic(), Exchange(scope, receive, send)
        scope["app"] = self  # so that Starlette raises its errors, and does not answer them itself
        try:
            if refusal := await self._serve(exchange):
                with contextlib.suppress(OSError, RuntimeError):  # the client may have left
                    await exchange.refuse(refusal)
        finally:
            self._log(exchange, time.monotonic() - began)
