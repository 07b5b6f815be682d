"""The official client of MCP, for jiffy-mcp over standard input and output."""

import contextlib
import sys
from pathlib import Path


class Session:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def text(self, tool, fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error == fails, result.content
        return result.content[0].text


@contextlib.contextmanager
def connect(jiffy, *arguments):
    from anyio.from_thread import start_blocking_portal  # slow imports, and only for these tests
    from mcp import Client, StdioServerParameters

    program = str(Path(sys.executable).with_name("jiffy-mcp"))
    server = StdioServerParameters(command=program, args=arguments, env=jiffy.environment)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Session(portal, client)
