"""The routes for sandboxes and their snapshots. Each request has been given its tenant."""

import asyncio
import datetime
import json
import time
import urllib.parse
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..errors import JiffyError
from ..options import assignments
from ._box import ENVD_VERSION, Box, Record
from ._catalog import Template, id_for, new_source, split_name
from ._fields import Fields, query_number
from ._fleet import DEFAULT_TIMEOUT, Fleet
from ._network import choose_rules
from ._refusals import Refusal, unsupported
from ._usage import take_sample, timestamp

T = TypeVar("T")

_MOST_RECORD_BYTES = 256 << 10
_MOST_FORKS = 100
_PAGE = 100
_NETWORK_FIELDS = ("allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost")


def answer(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _page(
    request: Request, items: list[T], place: Callable[[T], int], describe: Callable[[T], object]
) -> Response:
    """The newest is first. A token is the last item's place, so removals do not shift a page."""
    limit = max(1, min(query_number(request, "limit", _PAGE), _PAGE))
    is_ascending = request.query_params.get("order") == "asc"
    items = sorted(items, key=place, reverse=not is_ascending)
    if last := query_number(request, "nextToken", 0):
        items = [
            each for each in items if (place(each) > last if is_ascending else place(each) < last)
        ]
    headers = {"X-Next-Token": str(place(items[limit - 1]))} if len(items) > limit else {}
    return answer([describe(each) for each in items[:limit]], headers=headers)


def _microseconds(seconds: float) -> int:
    return int(seconds * 1e6)


def _state(record: Record) -> str:
    return "paused" if record.is_paused else "running"


def _summary(record: Record) -> dict[str, Any]:
    return {
        "sandboxID": record.id,
        "templateID": record.template_id,
        "clientID": "jiffy",
        "envdVersion": ENVD_VERSION,
        "cpuCount": record.cpus,
        "memoryMB": record.memory >> 20,
    } | ({"alias": record.alias} if record.alias else {})


def _listed(record: Record) -> dict[str, Any]:
    return _summary(record) | {
        "startedAt": timestamp(record.started),
        "endAt": timestamp(record.end_at),
        "diskSizeMB": record.disk_size >> 20,
        "state": _state(record),
        "metadata": record.metadata,
        "pausedRetentionSeconds": None,
        "expiresAt": None,
    }


def _describe_snapshot(template: Template) -> dict[str, object]:
    names = [f"{template.name}:{template.tag}"] if template.name else []
    return {"snapshotID": names[0] if names else template.key, "names": names}


def _check_machine(fields: Fields, cpus: int, memory: int) -> None:
    if (fields.get("cpuCount", cpus), fields.get("memoryMB", memory >> 20)) != (cpus, memory >> 20):
        raise unsupported("changing a sandbox's processors or memory; build a template with them")


def _keep_network(network: Fields) -> dict[str, Any]:
    network.get("allowPublicTraffic", True)
    if not (mask := network.get("maskRequestHost", "")).isascii() or not mask.isprintable():
        raise Refusal(400, "maskRequestHost must be a host name")
    return {name: value for name in _NETWORK_FIELDS if (value := network.raw.get(name)) is not None}


class SandboxRoutes:
    def __init__(self, fleet: Fleet, domain: str) -> None:
        self._fleet, self._domain = fleet, domain
        self._creating: MutableMapping[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def routes(self) -> list[Route]:
        one = "/sandboxes/{id}"
        table = [
            ("POST", "/v2/sandboxes", self.create),
            ("POST", "/sandboxes", self.create),
            ("GET", "/v2/sandboxes", self.list_sandboxes),
            ("GET", "/sandboxes", self.list_sandboxes),
            ("DELETE", one, self.kill),
            ("GET", one, self.describe),
            ("POST", f"/v2{one}/connect", self.connect),
            ("POST", f"{one}/connect", self.connect),
            ("POST", f"{one}/resume", self.connect),
            ("POST", f"{one}/timeout", self.set_timeout),
            ("POST", f"{one}/pause", self.pause),
            ("POST", f"{one}/fork", self.fork),
            ("POST", f"{one}/snapshots", self.take_snapshot),
            ("GET", f"{one}/metrics", self.metrics),
            ("PUT", f"{one}/network", self.change_network),
            ("GET", "/snapshots", self.list_snapshots),
        ]
        return [Route(path, handler, methods=[method]) for method, path, handler in table]

    def _box(self, request: Request) -> Box:
        box = self._fleet.find(request.scope["tenant"], request.path_params["id"])
        request.scope["box"] = box  # for the log
        return box

    def _timeout(self, fields: Fields) -> int:
        most = self._fleet.settings.max_lifetime
        return fields.number("timeout", min(DEFAULT_TIMEOUT, most), 0, most)

    def _handed_over(self, record: Record) -> dict[str, Any]:
        """The traffic token is always given, since the SDKs send no other for a code context."""
        tokens = {"envdAccessToken": record.token, "trafficAccessToken": record.traffic_token}
        return _summary(record) | tokens | {"domain": self._domain}

    def _new_record(self, request: Request, fields: Fields, template: Template) -> Record:
        fields.refuse("mcp", "iam", "volumeMounts", "pausedRetentionSeconds")
        if not fields.get("autoPauseMemory", True):
            raise unsupported("pausing without the memory")
        network, env = fields.part("network"), fields.mapping("envVars")
        may_go_out = fields.get("allow_internet_access", True)
        record = Record(
            tenant=request.scope["tenant"],
            template_id=template.id,
            alias=template.name,
            timeout=self._timeout(fields),
            rules=choose_rules(self._fleet.settings.allow, network, may_go_out),
            network=_keep_network(network),
            env=template.env | env,
            metadata=fields.mapping("metadata"),
            user=template.user,
            cwd=template.cwd,
            auto_pause=fields.get("autoPause", False),
            auto_resume=fields.part("autoResume").get("enabled", False),
            contexts={name: dict(context) for name, context in template.contexts.items()},
            request_key=request.headers.get("idempotency-key"),
        )
        if any("\0" in pair for pair in assignments(env, "envVars")):
            raise Refusal(400, "envVars cannot contain a NUL character")
        if len(json.dumps([record.env, record.metadata, record.network])) > _MOST_RECORD_BYTES:
            raise Refusal(400, f"envVars and metadata may take {_MOST_RECORD_BYTES >> 10} KiB")
        return record

    async def create(self, request: Request) -> Response:
        fields, tenant = await Fields.read(request), request.scope["tenant"]
        template = self._fleet.catalog.find(tenant, fields.text("templateID"))
        record = self._new_record(request, fields, template)
        snapshot = await self._fleet.catalog.open(template)
        info = snapshot.info
        _check_machine(fields, info.cpus, info.memory_size)
        # A client that tries again may do so while its first request is still under way.
        async with self._creating.setdefault(
            (tenant, record.request_key or record.token), asyncio.Lock()
        ):
            earlier = self._fleet.of(tenant) if record.request_key else []
            box = next(
                (each for each in earlier if each.record.request_key == record.request_key), None
            )
            request.scope["box"] = box = box or await self._fleet.create(template, snapshot, record)
        return answer(self._handed_over(box.record), 201)

    async def list_sandboxes(self, request: Request) -> Response:
        query, unquote = request.query_params, urllib.parse.unquote
        pairs = urllib.parse.parse_qsl(query.get("metadata", ""), keep_blank_values=True)
        wanted = [(unquote(name), unquote(value)) for name, value in pairs]
        every = "running,paused" if request.scope["path"].startswith("/v2") else "running"
        states = ",".join(query.getlist("state") or [every]).split(",")
        try:
            since = datetime.datetime.fromisoformat(
                query.get("startedAfter", "1970-01-01T00:00:00Z").replace("Z", "+00:00")
            ).timestamp()
        except (ValueError, OverflowError):
            raise Refusal(400, "startedAfter takes a time as in RFC 3339") from None
        template = query.get("template", "").partition(":")[0]
        records = [
            record
            for record in (box.record for box in self._fleet.of(request.scope["tenant"]))
            if _state(record) in states
            and record.started >= since
            and template in ("", record.template_id, record.alias)
            and all(record.metadata.get(name) == value for name, value in wanted)
        ]
        return _page(request, records, lambda record: _microseconds(record.created), _listed)

    async def describe(self, request: Request) -> Response:
        await self._fleet.is_running(self._box(request))
        record = self._box(request).record
        details = {
            "envdAccessToken": record.token,
            "domain": self._domain,
            "allowInternetAccess": bool(record.rules),
            "network": record.network,
            "lifecycle": {
                "autoResume": record.auto_resume,
                "onTimeout": "pause" if record.auto_pause else "kill",
            },
        }
        return answer(_listed(record) | details)

    async def kill(self, request: Request) -> Response:
        await self._fleet.kill(self._box(request))
        return Response(status_code=204)

    async def connect(self, request: Request) -> Response:
        box, fields = self._box(request), await Fields.read(request)
        if not fields.get("memory", True):
            raise unsupported("resuming without the memory")
        _check_machine(fields, box.record.cpus, box.record.memory)
        was_paused = await self._fleet.connect(box, self._timeout(fields))
        return answer(self._handed_over(box.record), 201 if was_paused else 200)

    async def set_timeout(self, request: Request) -> Response:
        await self._fleet.set_timeout(self._box(request), self._timeout(await Fields.read(request)))
        return Response(status_code=204)

    async def pause(self, request: Request) -> Response:
        box = self._box(request)
        if not (await Fields.read(request)).get("memory", True):
            raise unsupported("pausing without the memory")
        await self._fleet.pause(box)
        return Response(status_code=204)

    async def fork(self, request: Request) -> Response:
        box, fields = self._box(request), await Fields.read(request)
        count, timeout = fields.number("count", 1, 1, _MOST_FORKS), self._timeout(fields)
        async with self._fleet.changing(box):
            snapshot = await box.sandbox.checkpoint()
        results = []
        async with snapshot:
            for _ in range(count):
                try:
                    child = await self._fleet.fork(box.record, snapshot, timeout)
                    results.append({"sandbox": self._handed_over(child.record)})
                except JiffyError as error:
                    results.append({"error": Refusal.of(error).describe()})
                except Refusal as refusal:
                    results.append({"error": refusal.describe()})
        return answer(results, 201)

    async def take_snapshot(self, request: Request) -> Response:
        box, fields = self._box(request), await Fields.read(request)
        if not fields.get("memory", True):
            raise unsupported("a snapshot without the memory")
        record, given = box.record, fields.get("name", "")
        name, tag = split_name(given) if given else (None, "default")
        template = Template(
            id_for(record.tenant, name),
            new_source(),
            record.tenant,
            name,
            tag,
            record.user,
            record.cwd,
            record.env,
            record.id,
            {key: dict(context) for key, context in record.contexts.items()},
        )
        with self._fleet.room_to_store(record.tenant):
            async with self._fleet.changing(box):
                (await box.sandbox.checkpoint(template.source)).close()
            await self._fleet.catalog.replace([], [template])
        return answer(_describe_snapshot(template), 201)

    async def list_snapshots(self, request: Request) -> Response:
        sandbox, name = (request.query_params.get(key) for key in ("sandboxID", "name"))
        found = [
            each
            for each in self._fleet.catalog.of(request.scope["tenant"])
            if each.sandbox_id
            and sandbox in (None, each.sandbox_id)
            and (name is None or name in (each.name, each.id, each.key, f"{each.name}:{each.tag}"))
        ]
        return _page(request, found, lambda each: _microseconds(each.created), _describe_snapshot)

    async def metrics(self, request: Request) -> Response:
        """A sample is taken when one is asked for, so an idle sandbox stays idle."""
        box = self._box(request)
        async with self._fleet.changing(box, must_run=False):
            if box.is_open and (
                not box.samples or box.samples[-1]["timestampUnix"] < int(time.time())
            ):
                box.samples.append(await take_sample(box))
        start, end = query_number(request, "start", 0), query_number(request, "end", 1 << 40)
        return answer([each for each in box.samples if start <= each["timestampUnix"] <= end])

    async def change_network(self, request: Request) -> Response:
        box, fields = self._box(request), await Fields.read(request)
        may_go_out = fields.get("allow_internet_access", True)
        rules = choose_rules(self._fleet.settings.allow, fields, may_go_out)
        async with self._fleet.changing(box):
            await box.sandbox.update(allow=rules)
            box.record.rules = rules
            box.record.network |= {name: fields.texts(name) for name in ("allowOut", "denyOut")}
            self._fleet.save(box)
        return Response(status_code=204)
