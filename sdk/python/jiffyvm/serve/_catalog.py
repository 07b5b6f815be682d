"""Templates: those that the operator offers to all, and each tenant's builds and snapshots."""

import contextlib
import dataclasses
import re
import secrets
import time

from .. import images
from .._sandbox import AsyncSnapshot
from .._source import Source
from .._waiting import until_cancelled
from ..builder._steps import digest
from ..errors import NotFoundError
from ._refusals import Refusal
from ._settings import Settings
from ._store import Store

BASE = "base"
DEFAULT_TAG = "default"

_INTERPRETER = "code-interpreter-v1"  # the default of E2B's code interpreter
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


@dataclasses.dataclass
class Template:
    id: str
    source: str  # the name of a snapshot; or if it has no tenant, perhaps of an image
    tenant: str | None = None
    name: str | None = None
    tag: str = DEFAULT_TAG
    user: str = ""  # these three are over the source's own
    cwd: str = ""
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    sandbox_id: str | None = None  # if it is a snapshot of one
    contexts: dict[str, dict[str, str]] = dataclasses.field(
        default_factory=dict
    )  # as that had them
    steps: list[str] = dataclasses.field(default_factory=list)  # its build's cached ones
    created: float = dataclasses.field(default_factory=time.time)

    @property
    def key(self) -> str:
        return f"{self.id}:{self.tag}"


def split_name(reference: str) -> tuple[str, str]:
    """A name and a tag, from NAME[:TAG]."""
    name, _, tag = reference.partition(":")
    if not _WORD.fullmatch(name) or not _WORD.fullmatch(tag or DEFAULT_TAG):
        raise Refusal(
            400, f"{reference[:100]!r} is no template's name; use letters, digits and ._-"
        )
    return name, tag or DEFAULT_TAG


def id_for(tenant: str, name: str | None) -> str:
    """It stays the same from build to build."""
    return digest(tenant, name)[:20] if name else secrets.token_hex(10)


def new_source() -> str:
    return f"e2b-{secrets.token_hex(10)}"


async def discard(snapshots: set[str]) -> None:
    for name in snapshots:
        with contextlib.suppress(NotFoundError):
            await AsyncSnapshot.remove(name)


class Catalog:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._own = {
            each.key: each for each in (Template(**body) for body in store.all("template"))
        }
        stored = {*images.names(), *AsyncSnapshot.names()}
        for name in settings.template:
            if name not in {*stored, "default"}:
                raise NotFoundError(f"there is no snapshot or image {name!r} to offer")
        offered = [*(stored & {BASE, _INTERPRETER}), *settings.template]
        self.shared = {name: Template(name, name, name=name) for name in offered}
        if BASE in self.shared:
            self.shared.setdefault(_INTERPRETER, self.shared[BASE])
        self._opened: dict[str, AsyncSnapshot] = {}

    def of(self, tenant: str) -> list[Template]:
        return [each for each in self._own.values() if each.tenant == tenant]

    def named(self, tenant: str, name: str) -> list[Template]:
        """One for each tag."""
        return [each for each in self.of(tenant) if name in (each.id, each.name)]

    def find(self, tenant: str, reference: str) -> Template:
        name, tag = split_name(reference)
        for each in self.named(tenant, name):
            if each.tag == tag:
                return each
        if name in self.shared and tag == DEFAULT_TAG:
            return self.shared[name]
        cure = "; the operator makes it with: jiffy serve --make-base"
        raise Refusal(
            404, f"template {reference!r} not found{cure * (name in (BASE, _INTERPRETER))}"
        )

    async def open(self, template: Template) -> AsyncSnapshot:
        """A shared one stays as it was when it was first used, and may have to be booted then."""
        if template.tenant is not None:
            return AsyncSnapshot(template.source)
        if template.source not in self._opened:
            is_image = template.source not in AsyncSnapshot.names()
            source = Source(template.source, self._settings.machine if is_image else {})
            self._opened[template.source] = AsyncSnapshot._around(
                await until_cancelled(source.find)
            )
        return self._opened[template.source]

    async def replace(self, old: list[Template], new: list[Template]) -> None:
        """The new ones also take the place of any with their keys. Running sandboxes go on."""
        old = old + [self._own[each.key] for each in new if each.key in self._own]
        for each in new:
            self._store.put("template", each.key, vars(each))
            self._own[each.key] = each
        for key in {each.key for each in old} - {each.key for each in new}:
            self._store.remove("template", key)
            self._own.pop(key, None)
        self._store.make_durable()
        await self.release({name for each in old for name in (each.source, *each.steps)})

    async def release(self, snapshots: set[str]) -> None:
        """Removes those that no template uses."""
        await discard(
            snapshots - {name for each in self._own.values() for name in (each.source, *each.steps)}
        )
