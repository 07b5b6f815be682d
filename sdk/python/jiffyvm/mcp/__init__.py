"""jiffy-mcp: an MCP server on standard input and output, whose tools run in VMs."""

import argparse
import asyncio
import importlib.util
import os
import signal
import sys

from .. import __version__
from .. import _values as values
from .._pool import AsyncPool
from ..errors import InvalidError, JiffyError
from ..options import Secret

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


async def _serve(flags: argparse.Namespace) -> None:
    from ._tools import Tools
    from ._workspaces import Workspaces

    values.thousandths("--timeout", flags.timeout)
    values.count("--calls", flags.calls, 16)
    values.count("--workspaces", flags.workspaces or None, 16)
    output_limit = values.size("--output-limit", flags.output_limit)
    secrets = _secrets(flags.secret or [])
    pool = AsyncPool(
        flags.source,
        min(2, flags.calls),
        max_vms=flags.calls + flags.workspaces,
        modules=flags.module,
        allow=flags.allow,
        net=flags.net,
        volumes=flags.volume,
        secrets=secrets,
        **{name: getattr(flags, name) for name in _SANDBOX_FLAGS},
    )
    async with pool, Workspaces(pool, flags.workspaces, flags.calls) as workspaces:
        reach = flags.allow or (["the public internet"] if flags.net else [])
        reach += [
            f"{host} (put ${name} in a request's header to sign in)"
            for name, secret in secrets.items()
            for host in secret.hosts
        ]
        tools = Tools(workspaces, flags.timeout, output_limit)
        await tools.server(reach, flags.module or []).run_stdio_async()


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
