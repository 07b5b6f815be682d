"""Listens, with uvicorn, and says how to reach the server."""

import asyncio
import ipaddress
import logging
import resource
import socket
import sys

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from .._library import call, lib
from ..errors import InvalidError
from ..options import clone_struct
from ._catalog import BASE
from ._fields import LARGE
from ._fleet import Fleet
from ._gate import Gate
from ._reports import JsonHandler
from ._settings import Keys, Settings, jiffy_home
from ._store import Store

_IDLE_SECONDS = 120


class _Connection(H11Protocol):
    """uvicorn would wait for ever for the rest of a request's head."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def _watch(self, last: object) -> None:
        self._timer = self.loop.call_later(_IDLE_SECONDS, self._check, last)

    def _check(self, last: object) -> None:
        if self.transport.get_protocol() is not self:  # it has become a WebSocket
            return
        if self.cycle is last and (last is None or self.cycle.response_complete):
            self.transport.abort()
        else:
            self._watch(self.cycle if self.cycle is None or self.cycle.response_complete else self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)


class _Server(uvicorn.Server):
    """uvicorn ends the process, with the signal that it got, straight after `shutdown`."""

    fleet: Fleet

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.fleet.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InvalidError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which connections inherit
    return listener


def _announce(
    settings: Settings, fleet: Fleet, key: str, listener: socket.socket, domain: str
) -> None:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    notes = []
    if not address.is_loopback and not settings.certificate:
        notes.append("without --certificate, keys and data cross the network unencrypted")
    if BASE not in fleet.catalog.shared:
        notes.append("there is no template 'base'; make it with: jiffy serve --make-base")
    if not settings.allow:
        notes.append("sandboxes have no network; --net or --allow gives them one")
    reached = "127.0.0.1" if address.is_unspecified else f"[{host}]" if ":" in host else host
    variables = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL"), f"http://{reached}:{port}")
    variables = {"E2B_DOMAIN": domain} if settings.certificate else variables
    lines = [*(f"jiffy: {note}" for note in notes), "jiffy: serving; a client needs these:"]
    lines += [
        f"export {name}={value}" for name, value in (variables | {"E2B_API_KEY": key}).items()
    ]
    print(*lines, sep="\n", file=sys.stderr, flush=True)


async def serve(settings: Settings) -> None:
    trial = clone_struct({"allow": settings.allow, "unsafe_without": settings.unsafe_without})
    call(lib.jiffy_sandbox_check_options, trial.fields)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[JsonHandler()])
    store = Store(settings.state, jiffy_home())
    keys, fleet, listener = Keys(settings), Fleet(settings, store), _listen(*settings.listen)
    domain, port = settings.domain or "localhost", listener.getsockname()[1]
    if ":" not in domain and port != 443:
        domain += f":{port}"
    config = uvicorn.Config(
        Gate(fleet, keys, domain.removesuffix(":443")),
        http=_Connection,
        ws="websockets-sansio",
        ws_max_size=LARGE,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=2,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.certificate_key,
    )
    try:
        config.load()
    except OSError as error:
        raise InvalidError(
            f"cannot use the certificate {settings.certificate} and its key: {error}"
        ) from None
    server = _Server(config)
    server.fleet = fleet
    await fleet.open()
    _announce(settings, fleet, keys.shown, listener, domain.removesuffix(":443"))
    await server.serve([listener])
