"""jiffy-serve, which `jiffy serve` starts: E2B's API, over the asyncio package."""

import asyncio
import contextlib
import importlib.util
import sqlite3
import sys

from ..errors import HostError, JiffyError
from ._settings import Settings

_FAILED = 125
_NEEDED = ("h11", "prometheus_client", "python_multipart", "starlette", "uvicorn", "websockets")


async def _main(settings: Settings) -> None:
    if not all(map(importlib.util.find_spec, _NEEDED)):
        raise HostError(
            "the server's packages are missing; install jiffyvm with its extra, [serve]"
        )
    if settings.make_base:
        from ._base import make_base

        await make_base(settings, settings.make_base)
    else:
        from ._server import serve

        await serve(settings)


def main() -> None:
    settings = Settings.parse()
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_main(settings))
            return
        sys.exit(130)
    except sqlite3.Error as error:
        message = f"cannot use the records in {settings.state}: {error}"
    except (JiffyError, OSError) as error:
        message = str(error)
    print(f"jiffy: {message}", file=sys.stderr)
    sys.exit(_FAILED)
