"""Puts the server together, and has the tools for workspaces, whose docstrings a model reads."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import Field

from .. import __version__
from ..errors import JiffyError
from ._answers import Name, Workspace, answer
from ._editing import EditingTools
from ._running import RunningTools

Tool = Callable[..., Awaitable[CallToolResult]]
Checkpoint = Annotated[Name, Field(description="The name of a checkpoint of that workspace.")]


def _explaining(tool: Tool) -> Tool:
    """The SDK hides the message of any other exception from the model."""

    @functools.wraps(tool)
    async def explain(**arguments: Any) -> CallToolResult:
        try:
            return await tool(**arguments)
        except JiffyError as error:
            raise ToolError(str(error)) from error

    return explain


class _StrictServer(MCPServer[None]):
    """The SDK ignores an argument that a tool lacks, so a misspelt workspace is a fresh VM."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(f"{name} has no argument {unknown[0]!r}; it has {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


class Tools(RunningTools, EditingTools):
    async def fork_workspace(
        self,
        name: Annotated[Name, Field(description="The new workspace.")],
        workspace: Workspace = None,
    ) -> CallToolResult:
        """Copy a workspace with its files, processes and variables, to try something there."""
        await self._workspaces.fork(self._workspaces.lasting(workspace), name)
        return answer("Forked.")

    async def checkpoint_workspace(
        self, workspace: Workspace = None, checkpoint: Checkpoint = "last"
    ) -> CallToolResult:
        """Save a workspace as it is now, to roll back to."""
        await self._workspaces.checkpoint(self._workspaces.lasting(workspace), checkpoint)
        return answer("Saved.")

    async def roll_back_workspace(
        self, workspace: Workspace = None, checkpoint: Checkpoint = "last"
    ) -> CallToolResult:
        """Undo all since a checkpoint, but for what was written to the user's own folders."""
        await self._workspaces.roll_back(self._workspaces.lasting(workspace), checkpoint)
        return answer("Rolled back.")

    async def close_workspace(self, workspace: Name) -> CallToolResult:
        """End a workspace, and discard its files, processes and variables."""
        await self._workspaces.close(workspace)
        return answer("Closed.")

    def server(
        self, facts: list[str], is_online: bool, has_overlay: bool, may_apply: bool
    ) -> MCPServer[None]:
        readers: list[Tool] = [self.read_file, self.list_files]
        writers: list[Tool] = [self.run_command, self.run_python]
        if self._workspaces.most or self._workspaces.has_main:
            readers += [self.check_command, *([self.list_changes] if has_overlay else [])]
            writers += [self.write_file, self.edit_file, self.start_command, self.stop_command]
            writers += [self.apply_changes] if may_apply else []
            writers += [self.fork_workspace, self.checkpoint_workspace, self.roll_back_workspace]
            writers += [self.close_workspace]
        facts = [*self._workspaces.describe(), f"A call may take {self._timeout:g} s.", *facts]
        server = _StrictServer(
            "jiffy", instructions=" ".join(facts), version=__version__, log_level="WARNING"
        )
        for tool in writers + readers:
            hints = ToolAnnotations(read_only_hint=tool in readers, open_world_hint=is_online)
            server.add_tool(_explaining(tool), description=inspect.getdoc(tool), annotations=hints)
        return server
