"""jiffy-mcp: an MCP server on standard input and output, whose tools run in VMs."""

import argparse
import asyncio
import importlib.util
import os
import signal
import sys
from typing import cast

from .. import __version__, images
from .. import _values as values
from .._library import call, lib
from .._pool import AsyncPool
from .._sandbox import AsyncSandbox, AsyncSnapshot
from ..errors import InvalidError, JiffyError, NotFoundError
from ..options import CloneOptions, MachineOptions, SandboxOptions, Secret, clone_struct
from ._workspaces import Opener, Workspaces

_FAILED = 125
_SANDBOX_FLAGS = {
    "cpus": (int, "N", "virtual processors of each VM"),
    "memory": (str, "SIZE", "memory of each VM"),
    "disk_size": (str, "SIZE", "size of each VM's disk"),
    "net_log": (str, "FILE", "append each look-up and connection to this file"),
    "net_rate": (str, "RATE", "limit each VM's traffic"),
    "lifetime": (float, "SECONDS", "end a workspace after this long"),
    "idle_timeout": (float, "SECONDS", "end a workspace that has had no call for this long"),
    "memory_limit": (str, "SIZE", "the host's memory for each VM; needs a delegated cgroup"),
    "cpu_limit": (float, "N", "the host's processors for each VM; likewise"),
    "folder_quota": (str, "SIZE", "how much each VM may add to a shared folder"),
    "disk_quota": (str, "SIZE", "how much each VM may write to its disk"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jiffy-mcp",
        description="An MCP server whose tools run commands and Python in virtual machines.",
        epilog="No argument of a tool widens what is set here.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("source", nargs="?", default="default", help="a snapshot, or else an image")
    add("--version", action="version", version=f"jiffy-mcp {__version__}")
    add("--module", action="append", metavar="NAME", help="import ahead, as in 'numpy as np'")
    add("--allow", action="append", metavar="RULE", help="what VMs may reach (default: nothing)")
    add("--net", action="store_true", help="let VMs reach all that is public")
    add("--volume", action="append", metavar="SRC:PATH[:MODE]", help="a volume, or a ./folder")
    add("--apply", action="store_true", help="let the model apply its changes in an :overlay")
    add("--workdir", metavar="FOLDER", help="where commands run (default: the image's)")
    add("--publish", action="append", metavar="HOST:GUEST", help="open a port of one lasting VM")
    add("--sandbox", metavar="NAME", help="work in this kept sandbox, as it is")
    add("--secret", action="append", metavar="NAME@HOST", help="use $NAME there, unseen by VMs")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="longest call (default: 60)")
    add("--output-limit", default="16K", metavar="SIZE", help="of each stream (default: 16K)")
    add("--workspaces", type=int, default=4, metavar="N", help="most at once (default: 4)")
    add("--calls", type=int, default=8, metavar="N", help="fresh VMs at once (default: 8)")
    for name, (kind, metavar, meaning) in _SANDBOX_FLAGS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)
    return parser


def _secrets(flags: list[str]) -> dict[str, Secret]:
    """A value may have been typed by mistake, so no message repeats a flag."""
    hosts: dict[str, list[str]] = {}
    for flag in flags:
        name, _, listed = flag.rpartition("@")
        if name not in os.environ:
            raise InvalidError("--secret takes NAME@HOST, where NAME is a variable that is set")
        hosts.setdefault(name, []).extend(listed.split(","))
    return {name: Secret(os.environ[name], listed) for name, listed in hosts.items()}


def _options(flags: argparse.Namespace) -> SandboxOptions:
    options = {name: getattr(flags, name) for name in (*_SANDBOX_FLAGS, "allow", "net", "publish")}
    options |= {
        "volumes": flags.volume,
        "cwd": flags.workdir,
        "secrets": _secrets(flags.secret or []),
    }
    return cast(SandboxOptions, options)


def _needs_one_vm(flags: argparse.Namespace) -> bool:
    mounts = (each.split(":") for each in flags.volume or [])
    return bool(flags.publish) or any(
        name[:1] not in ".~" and "/" not in name and "ro" not in rest[1:] for name, *rest in mounts
    )


def _source(flags: argparse.Namespace, options: SandboxOptions) -> AsyncPool | Opener:
    """Finds the mistakes that it takes no VM to find."""
    if flags.sandbox:
        if any(options.values()) or flags.module or flags.source != "default":
            raise InvalidError("--sandbox comes with its own settings; give those to jiffy start")
        if flags.sandbox not in AsyncSandbox.names():
            raise NotFoundError(f"there is no sandbox {flags.sandbox!r}; jiffy ps lists them")
        return lambda: AsyncSandbox.attach(flags.sandbox)
    if flags.source not in ("default", *AsyncSnapshot.names(), *images.names()):
        raise NotFoundError(f"there is no snapshot {flags.source!r}, and no image of that name")
    clone = clone_struct(options)
    call(lib.jiffy_sandbox_check_options, clone.fields)
    if _needs_one_vm(flags):
        return lambda: AsyncSandbox(flags.source, modules=flags.module, **options)
    most = flags.calls + flags.workspaces
    return AsyncPool(
        flags.source, min(2, flags.calls), max_vms=most, modules=flags.module, **options
    )


def _reach(flags: argparse.Namespace, options: SandboxOptions) -> list[str]:
    return (flags.allow or (["the public internet"] if flags.net else [])) + [
        f"{host} (put ${name} in a request's header to sign in)"
        for name, secret in (options.get("secrets") or {}).items()
        for host in secret.hosts
    ]


def _facts(flags: argparse.Namespace, reach: list[str]) -> list[str]:
    """For the model, which is not told the host's paths."""
    places = [":".join(each.split(":")[1:]) for each in flags.volume or []]
    lists = {
        "VMs can reach only": reach,
        "The user's folders and volumes are at": places,
        "The user can reach these ports": [each.split(":")[-1] for each in flags.publish or []],
        "Python has already imported": flags.module,
    }
    facts = [] if reach or flags.sandbox else ["VMs have no network."]
    return facts + [f"{what}: {', '.join(items)}." for what, items in lists.items() if items]


async def _serve(flags: argparse.Namespace) -> None:
    values.thousandths("--timeout", flags.timeout)
    values.count("--calls", flags.calls, 16)
    values.count("--workspaces", flags.workspaces or None, 16)
    output_limit = values.size("--output-limit", flags.output_limit)
    has_overlay = bool(flags.sandbox) or any(":overlay" in each for each in flags.volume or [])
    if flags.apply and not has_overlay:
        raise InvalidError("--apply needs a folder, as in --volume ./repo:/work:overlay")
    options = _options(flags)
    source, reach = _source(flags, options), _reach(flags, options)
    clone = {
        name: value
        for name, value in options.items()
        if name not in MachineOptions.__optional_keys__
    }
    workspaces = Workspaces(source, cast(CloneOptions, clone), flags.workspaces, flags.calls)
    async with workspaces:
        from ._tools import Tools  # the SDK takes a while to import

        tools = Tools(workspaces, flags.timeout, output_limit)
        is_online = bool(reach or flags.sandbox)
        await tools.server(
            _facts(flags, reach), is_online, has_overlay, flags.apply
        ).run_stdio_async()


def main() -> None:
    flags = _parser().parse_args()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the VMs end with this process
    try:
        if not importlib.util.find_spec("mcp"):
            raise JiffyError("the MCP SDK is missing; install jiffyvm with its extra, [mcp]")
        asyncio.run(_serve(flags))
    except JiffyError as error:
        print(f"jiffy-mcp: {error}", file=sys.stderr)
        sys.exit(_FAILED)
