"""The routes for templates and their builds. Each request but an upload has its tenant."""

import asyncio
import contextlib
import secrets
import tempfile

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._compatibility import time_limit
from ._api import answer
from ._build import Build
from ._catalog import BASE, DEFAULT_TAG, id_for, split_name
from ._fields import Fields, query_number, too_large
from ._fleet import Fleet
from ._refusals import Refusal
from ._transfers import read_pieces

UPLOADS = "/uploads/"  # whoever has been given such an address needs no key for it

_MOST_BUILDS = 8  # of a tenant, that the server remembers
_MOST_UPLOADS = 200  # of a build
_MOST_TAGS = 16
_USUAL_MEMORY = 512 << 20
_PAGE = 100


class TemplateRoutes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._catalog, self._settings = fleet, fleet.catalog, fleet.settings
        self._builds: list[Build] = []
        self._tickets: dict[str, tuple[Build, str]] = {}  # each is for one upload

    def routes(self) -> list[Route]:
        return [
            Route("/v3/templates", self.request_build, methods=["POST"]),
            Route("/templates/aliases/{name}", self.look_up, methods=["GET"]),
            Route("/templates/{id}/files/{hash}", self.offer_upload, methods=["GET"]),
            Route(UPLOADS + "{ticket}", self.upload, methods=["PUT"]),
            Route("/v2/templates/{id}/builds/{build}", self.start, methods=["POST"]),
            Route("/templates/{id}/builds/{build}/status", self.status, methods=["GET"]),
            Route("/templates/{name}", self.remove, methods=["DELETE"]),
        ]

    def _find(self, request: Request) -> Build:
        """The one that the path names, or else the template's latest."""
        wanted = request.scope["tenant"], request.path_params["id"]
        for build in reversed(self._builds):
            if (build.tenant, build.template_id) == wanted and request.path_params.get("build") in (
                None,
                build.id,
            ):
                return build
        raise Refusal(404, "the build was not found; a restart of the server ends it")

    async def _make_room(self, tenant: str) -> None:
        """A failed build's cached steps stay for as long as it is remembered."""
        own = [build for build in self._builds if build.tenant == tenant]
        if len(own) < _MOST_BUILDS:
            return
        if not (oldest := next((build for build in own if build.status != "building"), None)):
            raise Refusal(429, f"this key may have {_MOST_BUILDS} builds under way")
        self._builds.remove(oldest)
        oldest.status = "error"
        oldest.drop_uploads()
        self._tickets = {key: pair for key, pair in self._tickets.items() if pair[0] is not oldest}
        await self._catalog.release(set(oldest.cached))

    async def request_build(self, request: Request) -> Response:
        fields, tenant = await Fields.read(request), request.scope["tenant"]
        fields.refuse("maxCpuCount", "maxMemoryMB", "minFreeDiskMb")
        reference = fields.get("alias", "") or fields.text("name")
        name, tag = split_name(reference)
        tags = [split_name(f"{name}:{each}")[1] for each in fields.texts("tags")]
        tags = list(dict.fromkeys([tag, *tags] if ":" in reference else tags or [DEFAULT_TAG]))
        if len(tags) > _MOST_TAGS:
            raise Refusal(400, f"a build may have {_MOST_TAGS} tags")
        cpus = fields.number("cpuCount", 0, 0, self._settings.max_cpus)
        memory = fields.number("memoryMB", 0, 0, self._settings.max_memory >> 20) << 20
        await self._make_room(tenant)
        self._builds.append(
            build := Build(tenant, id_for(tenant, name), name, tags, (cpus, memory))
        )
        made = {"templateID": build.template_id, "buildID": build.id, "public": False}
        return answer(made | {"names": [name], "aliases": [name], "tags": tags}, 202)

    async def offer_upload(self, request: Request) -> Response:
        build, files_hash = self._find(request), request.path_params["hash"]
        if (
            len(build.uploads) + sum(each is build for each, _ in self._tickets.values())
            >= _MOST_UPLOADS
        ):
            raise Refusal(400, f"a build may have {_MOST_UPLOADS} uploads")
        self._tickets[ticket := secrets.token_hex(32)] = build, files_hash
        url = f"{request.url.scheme}://{request.headers['host']}{UPLOADS}{ticket}"
        return answer({"present": False, "url": url}, 201)

    async def upload(self, request: Request) -> Response:
        """The server never opens the archive. A jailed helper does, on its way into the guest."""
        build, files_hash = self._tickets.pop(request.path_params["ticket"], (None, ""))
        if not build:
            raise Refusal(401, "this is no address for an upload, or it has been used")
        limit = self._settings.max_upload
        with tempfile.TemporaryFile(dir=self._settings.state) as file:
            async for piece in read_pieces(request, limit):
                build.uploaded += len(piece)
                if build.uploaded > limit:
                    raise too_large(limit)
                file.write(piece)
            file.flush()
            for each in self._builds:  # the client does not say which of them this is for
                if each.template_id == build.template_id and each.status == "waiting":
                    each.take_upload(files_hash, file)
        return Response()

    async def _run(self, build: Build, room: contextlib.ExitStack) -> None:
        try:
            with room:
                async with time_limit(self._settings.max_lifetime):
                    await build.run(self._catalog, self._settings)
        except asyncio.TimeoutError:
            build.fail(f"a build may take {self._settings.max_lifetime} s on this server")
        finally:
            build.drop_uploads()
            if build.status == "building":
                build.fail("the server failed; its log says why")

    async def start(self, request: Request) -> Response:
        build, fields = self._find(request), await Fields.read(request)
        name = fields.get("fromTemplate", "") or (BASE if BASE in self._catalog.shared else "")
        parent = await self._catalog.open(self._catalog.find(build.tenant, name)) if name else None
        if build.status != "waiting":
            raise Refusal(409, "the build has begun")
        build.plan(fields)
        known = {each.tag for each in self._catalog.named(build.tenant, build.template_id)}
        memory = build.memory or self._settings.memory or _USUAL_MEMORY
        memory = max(memory, parent.info.memory_size if parent else 0)
        with contextlib.ExitStack() as room:
            room.enter_context(self._fleet.room_to_run(build.tenant, memory))
            room.enter_context(
                self._fleet.room_to_store(build.tenant, len(set(build.tags) - known))
            )
            build.status = "building"
            self._fleet.in_background(self._run(build, room.pop_all()))
        return Response(status_code=202)

    async def status(self, request: Request) -> Response:
        build, offset = self._find(request), query_number(request, "logsOffset", 0)
        entries = build.log[offset : offset + _PAGE]
        found = {"templateID": build.template_id, "buildID": build.id, "status": build.status}
        logs = {"logEntries": entries, "logs": [entry["message"] for entry in entries]}
        return answer({**found, **logs, **({"reason": build.reason} if build.reason else {})})

    async def look_up(self, request: Request) -> Response:
        tenant, name = request.scope["tenant"], request.path_params["name"]
        found = next(iter(self._catalog.named(tenant, name)), None) or self._catalog.find(
            tenant, name
        )
        return answer({"templateID": found.id, "public": found.tenant is None})

    async def remove(self, request: Request) -> Response:
        reference = request.path_params["name"]
        name, tag = split_name(reference)
        found = self._catalog.named(request.scope["tenant"], name)
        if not (found := [each for each in found if ":" not in reference or each.tag == tag]):
            if name in self._catalog.shared:
                raise Refusal(403, f"the template {name!r} is the operator's")
            raise Refusal(404, f"template {reference!r} not found")
        await self._catalog.replace(found, [])
        return Response(status_code=204)
