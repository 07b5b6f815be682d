"""The keyword options, and the structs that they become. Times are in seconds."""

import dataclasses
import itertools
import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from . import _values as values
from ._library import Pointer, ffi, lib, text
from ._values import Items, Path, Size, Struct
from .errors import InvalidError
from .results import Output

Command: TypeAlias = str | Sequence[Path]  # a string runs in /bin/sh
AtLimit: TypeAlias = Literal["stop", "hibernate"]

FOREVER = (1 << 64) - 1  # JIFFY_FOREVER


@dataclasses.dataclass(frozen=True)
class Secret:
    """A value that is put into the headers of requests to these hosts, outside the guest."""

    value: str = dataclasses.field(repr=False)
    hosts: Items


class OutputOptions(TypedDict, total=False):
    output_limit: Size | None  # kept of each stream; default: 16 MiB
    on_output: Callable[[Output], object] | None  # gets all output as it comes


class CodeOptions(OutputOptions, total=False):
    env: Mapping[str, str] | None
    cwd: Path | None


class CommandOptions(CodeOptions, total=False):
    user: str | None
    input: str | bytes | None
    output_quota: Size | None  # the command is killed if it writes more
    terminal: tuple[int, int] | None  # rows and columns
    session: str | None  # a shell that keeps its folder and variables from command to command
    alone: bool  # when it ends, kill what it has left in the background


class SettingOptions(TypedDict, total=False):
    """What a sandbox can be given at its start, and later by `update`."""

    allow: Items | None
    net: bool | None  # all that is public, unless `allow` says less
    publish: int | Items | Sequence[int | str] | None
    lifetime: float | None
    idle_timeout: float | None
    on_lifetime: AtLimit | None
    on_idle: AtLimit | None
    labels: Mapping[str, str] | None
    env: Mapping[str, str] | None  # these three are for commands that name none of their own
    cwd: Path | None
    user: str | None


class UpdateOptions(SettingOptions, total=False):
    unpublish: int | Sequence[int] | None  # the guest's ports


class CloneOptions(SettingOptions, total=False):
    net_log: Path | None
    net_rate: Size | None
    connection_limit: int | None
    tap: str | None
    secrets: Mapping[str, Secret] | None  # by the variable that holds its placeholder
    volumes: Items | None  # and folders of the host
    folder_quota: Size | None
    restore: Literal["auto", "uffd", "mmap"] | None
    unsafe_without: Items | None
    start_timeout: float | None
    memory_limit: Size | None
    cpu_limit: float | None  # processors
    task_limit: int | None
    disk_quota: Size | None


class MachineOptions(TypedDict, total=False):
    cpus: int | None
    memory: Size | None
    disk_size: Size | None
    kernel: Path | None


class SandboxOptions(CloneOptions, MachineOptions, total=False):
    pass


class SnapshotOptions(MachineOptions, total=False):
    allow: Items | None
    net: bool | None
    net_log: Path | None
    secrets: Mapping[str, Secret] | None
    volumes: Items | None
    unsafe_without: Items | None


class BuildOptions(MachineOptions, total=False):
    dockerfile: Path | None  # default: the context's Dockerfile or Containerfile
    build_args: Mapping[str, str] | None
    target: str | None  # the stage; default: the last
    no_cache: bool
    pull: bool  # fetch a registry's images again
    timeout: float | None  # of each RUN
    allow: Items | None  # from here to `secrets`, for RUN
    net: bool | None
    net_log: Path | None
    net_rate: Size | None
    connection_limit: int | None
    secrets: Mapping[str, Secret] | None
    unsafe_without: Items | None
    on_progress: Callable[[str], object] | None  # gets a line for each step
    on_output: Callable[[Output], object] | None


_NETWORK_DETAILS = ("net_log", "net_rate", "connection_limit")
_NETWORK = ("allow", "net", "publish", "tap", "secrets", *_NETWORK_DETAILS)
_CLONE_NUMBERS: dict[str, tuple[str, Callable[..., int]]] = {
    "start_timeout": ("start_timeout_ms", values.thousandths),
    "lifetime": ("lifetime_ms", values.thousandths),
    "idle_timeout": ("idle_timeout_ms", values.thousandths),
    "memory_limit": ("memory_limit", values.size),
    "cpu_limit": ("cpu_limit", lambda *given: values.count(given[0], values.thousandths(*given))),
    "task_limit": ("task_limit", values.count),
    "disk_quota": ("disk_quota", values.size),
    "folder_quota": ("folder_quota", values.size),
}


def assignments(given: Mapping[str, str], option: str = "env") -> list[str]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{option} takes a dict, not {type(given).__name__}")
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"{option} takes text for names and values, which {name!r} lacks")
        if not name or "=" in name:
            what = "a label" if option == "labels" else "an environment variable"
            raise InvalidError(f"{name!r} cannot be the name of {what}")
    return [f"{name}={value}" for name, value in given.items()]


def command_struct(command: Command, timeout: float | None, options: CommandOptions) -> Struct:
    if isinstance(command, bytes) or not isinstance(command, Sequence):
        raise TypeError(f"a command is a string or a list of them, not {type(command).__name__}")
    if options.get("session") is not None:
        command = [command if isinstance(command, str) else shlex.join(map(str, command))]
    elif isinstance(command, str):
        command = ("/bin/sh", "-c", command)
    struct = Struct("jiffy_command *")
    fields = struct.fields
    fields.arguments = struct.texts("a command", command)
    fields.timeout_ms = values.thousandths("timeout", timeout)
    if not options:
        return struct
    values.refuse_unknown(options, CommandOptions.__optional_keys__)
    if (environment := options.get("env")) is not None:
        fields.environment = struct.texts("env", assignments(environment))
    fields.folder = struct.text("cwd", options.get("cwd"))
    fields.user = struct.text("user", options.get("user"))
    fields.output_quota = values.size("output_quota", options.get("output_quota"))
    if terminal := options.get("terminal"):
        fields.flags = lib.JIFFY_COMMAND_TERMINAL
        fields.rows, fields.columns = (values.count("terminal", side, 16) for side in terminal)
    fields.session = struct.text("session", options.get("session"))
    if options.get("alone"):
        fields.flags |= lib.JIFFY_COMMAND_ALONE
    return struct


def wall_flags(names: Items | None) -> int:
    bits = itertools.takewhile(lib.jiffy_layer_name, (1 << shift for shift in range(32)))
    known = {text(lib.jiffy_layer_name(bit)): bit for bit in bits}
    chosen = set(values.items("unsafe_without", names))
    if unknown := chosen - known.keys():
        raise InvalidError(f"the jail has no wall {unknown.pop()!r}; it has {', '.join(known)}")
    return sum(known[name] for name in chosen)


def secret_structs(owner: Struct, secrets: Mapping[str, Secret]) -> Pointer:
    if not isinstance(secrets, Mapping) or not all(isinstance(s, Secret) for s in secrets.values()):
        raise TypeError("secrets takes a dict of names and jiffyvm.Secret(value, hosts=[...])")
    structs = []
    for name, secret in secrets.items():
        structs.append(struct := Struct("jiffy_secret *"))
        struct.fields.name = struct.text("a secret's name", name)
        struct.fields.value = struct.buffer(values.encode("a secret's value", secret.value))
        struct.fields.hosts = struct.texts("hosts", values.items("hosts", secret.hosts))
    return owner.structs("jiffy_secret *[]", structs) if structs else ffi.NULL


def _rules(options: SettingOptions) -> list[str] | None:
    allow, is_open = options.get("allow"), options.get("net")
    if is_open is not None and not isinstance(is_open, bool):
        raise TypeError("net takes True or False; list what may be reached in allow")
    if allow is None and is_open is None:
        return None
    return ["*"] if allow is None and is_open else values.items("allow", allow)


def _ports(given: int | Items | Sequence[int | str]) -> list[str]:
    return [str(port) for port in ([given] if isinstance(given, int | str) else given)]


def _set_traits(struct: Struct, options: SettingOptions) -> None:
    """The fields that jiffy_sandbox_options and jiffy_update have in common."""
    fields = struct.fields
    for name, action in (
        ("on_lifetime", options.get("on_lifetime")),
        ("on_idle", options.get("on_idle")),
    ):
        if action not in (None, "stop", "hibernate"):
            raise InvalidError(f"{name} is 'stop' or 'hibernate', not {action!r}")
        if action:
            setattr(fields, name, getattr(lib, f"JIFFY_AT_LIMIT_{action.upper()}"))
    if (labels := options.get("labels")) is not None:
        fields.labels = struct.texts("labels", assignments(labels, "labels"))
    if (environment := options.get("env")) is not None:
        fields.environment = struct.texts("env", assignments(environment))
    fields.folder = struct.text("cwd", options.get("cwd"))
    fields.user = struct.text("user", options.get("user"))


def update_struct(options: UpdateOptions) -> Struct:
    values.refuse_unknown(options, UpdateOptions.__optional_keys__)
    struct = Struct("jiffy_update *")
    fields = struct.fields
    if (rules := _rules(options)) is not None:
        fields.allow = struct.texts("allow", rules)
    for name, ports in ("publish", options.get("publish")), ("unpublish", options.get("unpublish")):
        if ports is not None:
            setattr(fields, name, struct.texts(name, _ports(ports)))
    for name in "lifetime", "idle_timeout":
        seconds = options.get(name)
        limit = FOREVER if seconds == math.inf else values.thousandths(name, seconds)
        setattr(fields, f"{name}_ms", limit)
    _set_traits(struct, options)
    return struct


def _network(owner: Struct, options: CloneOptions, inherited: Pointer) -> Pointer:
    struct = Struct("jiffy_network_options *")
    fields = struct.fields
    if inherited:
        fields[0] = inherited[0]
    if (rules := _rules(options)) is not None:
        fields.allow = struct.texts("allow", rules) if rules else ffi.NULL
        fields.secrets = ffi.NULL  # a parent's would allow their hosts
    if (secrets := options.get("secrets")) is not None:
        fields.secrets = secret_structs(struct, secrets)
    if (ports := options.get("publish")) is not None:
        listed = _ports(ports)
        fields.publish = struct.texts("publish", listed) if listed else ffi.NULL
    fields.tap = struct.text("tap", options.get("tap"))
    if not (fields.allow or fields.publish or fields.tap or fields.secrets):
        for name in _NETWORK_DETAILS:
            if options.get(name) is not None:
                raise InvalidError(f"{name} needs a network; add allow, net or publish")
        return ffi.NULL
    fields.log = struct.text("net_log", options.get("net_log")) or fields.log
    fields.rate = values.rate("net_rate", options.get("net_rate")) or fields.rate
    limit = values.count("connection_limit", options.get("connection_limit"))
    fields.connection_limit = limit or fields.connection_limit
    return owner.keep(struct)


def clone_struct(options: CloneOptions, inherited: Struct | None = None) -> Struct:
    struct = inherited or Struct("jiffy_sandbox_options *")
    fields = struct.fields
    for name, (field, convert) in _CLONE_NUMBERS.items():
        if (value := options.get(name)) is not None:
            setattr(fields, field, convert(name, value))
    if (restore := options.get("restore")) is not None:
        if restore not in ("auto", "uffd", "mmap"):
            raise InvalidError(f"restore is 'auto', 'uffd' or 'mmap', not {restore!r}")
        fields.restore = getattr(lib, f"JIFFY_RESTORE_{restore.upper()}")
    if (walls := options.get("unsafe_without")) is not None:
        fields.unsafe_without = wall_flags(walls)
    if volumes := values.items("volumes", options.get("volumes")):
        fields.volumes = struct.texts("volumes", volumes)
    if any(name in options for name in _NETWORK):
        fields.network = _network(struct, options, fields.network)
    _set_traits(struct, options)
    return struct


def machine_struct(image: str, options: MachineOptions, clone: Struct) -> Struct:
    struct = Struct("jiffy_snapshot_options *")
    fields = struct.fields
    fields.image = struct.text("the image's name", image)
    fields.kernel = struct.text("kernel", options.get("kernel"))
    fields.cpus = values.count("cpus", options.get("cpus"))
    fields.memory_size = values.size("memory", options.get("memory"))
    fields.disk_size = values.size("disk_size", options.get("disk_size"))
    fields.unsafe_without = struct.keep(clone).unsafe_without
    return struct


def import_struct(limit: Size | None, unsafe_without: Items | None) -> Struct:
    struct = Struct("jiffy_import_options *")
    struct.fields.size_limit = values.size("limit", limit)
    struct.fields.unsafe_without = wall_flags(unsafe_without)
    return struct
