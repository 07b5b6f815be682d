"""The tools that run things. A model reads their docstrings. Carries guest-controlled bytes."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from .._sandbox import AsyncSandbox
from ..errors import LimitError
from ..options import CodeOptions
from ._answers import Timeout, Toolbox, Workspace, answer, attachable, report
from ._excerpt import Excerpt

_BASH = "/bin/bash"

CommandId = Annotated[int, Field(gt=0, description="What start_command returned.")]


class RunningTools(Toolbox):
    _shell: str | None = None

    def _seconds(self, asked: float | None) -> float:
        return min(asked or self._timeout, self._timeout)

    def _streams(self) -> tuple[dict[str, Excerpt], CodeOptions]:
        streams = {"stdout": Excerpt(self._limit), "stderr": Excerpt(self._limit)}
        return streams, {
            "output_limit": 1024,  # enough for an error's message
            "on_output": lambda output: streams[output.stream].take(output.data),
        }

    async def _in_shell(self, sandbox: AsyncSandbox, command: str) -> list[str]:
        if self._shell is None:  # as the first VM has it, before any command has run there
            self._shell = _BASH if await sandbox.files.exists(_BASH) else "/bin/sh"
        return [self._shell, "-c", command]

    async def run_command(
        self,
        command: Annotated[str, Field(description="A command line for bash, or else /bin/sh.")],
        workspace: Workspace = None,
        timeout: Timeout = None,
        cwd: Annotated[str | None, Field(description="The folder to run it in.")] = None,
        stdin: Annotated[str | None, Field(description="Its standard input.")] = None,
    ) -> CallToolResult:
        """Run a shell command in an isolated Linux VM. Returns its exit code and output."""
        seconds, (streams, options) = self._seconds(timeout), self._streams()
        options["cwd"] = cwd
        async with self._workspaces.use(workspace) as sandbox:
            line = await self._in_shell(sandbox, command)
            result = await sandbox.run(line, timeout=seconds, input=stdin, **options)
        notes = [f"exit code: {result.exit_code}"]
        if result.timed_out:
            notes.append(f"It timed out after {seconds:g} s, and was killed.")
        if result.oom_killed:
            notes.append("The VM ran out of memory, and killed a process.")
        return answer(report(notes, streams), failed=not result.ok)

    async def run_python(
        self,
        code: Annotated[str, Field(description="Python source.")],
        workspace: Workspace = None,
        timeout: Timeout = None,
    ) -> CallToolResult:
        """Run Python in an isolated Linux VM, like a notebook's cell.

        Returns its output, the last expression's value, any traceback, and matplotlib's figures.
        """
        seconds, (streams, options) = self._seconds(timeout), self._streams()
        if workspace is None and (pool := await self._workspaces.pool()):
            async with self._workspaces.fresh_calls:  # a pool starts one interpreter for all
                ran = await pool.run_code(code, timeout=seconds, **options)
        else:
            async with self._workspaces.use(workspace) as sandbox:
                ran = await sandbox.run_code(code, timeout=seconds, **options)
        notes, images = [], attachable(ran.images)
        if ran.timed_out:
            notes.append(f"It timed out after {seconds:g} s, and was interrupted.")
        if ran.oom_killed:
            notes.append("The sandbox ran out of memory.")
        if ran.state_lost:
            notes.append("The interpreter ended, and its variables are lost.")
        if ran.restarted:
            notes.append("The interpreter had ended, so this ran without the earlier variables.")
        if ran.images:
            notes.append(f"figures: {len(images)} of {len(ran.images)} are attached")
        streams["value"] = Excerpt(self._limit, (ran.value or "").encode())
        streams["error"] = Excerpt(self._limit, (ran.error.traceback if ran.error else "").encode())
        return answer(report(notes, streams), *images, failed=not ran.ok)

    async def start_command(
        self,
        command: Annotated[str, Field(description="A command line, such as a server's.")],
        workspace: Workspace = None,
        cwd: Annotated[str | None, Field(description="The folder to run it in.")] = None,
    ) -> CallToolResult:
        """Start a command in the background of a workspace. Returns its id for check_command."""
        async with self._workspaces.use(self._workspaces.lasting(workspace)) as sandbox:
            process = await sandbox.spawn(await self._in_shell(sandbox, command), cwd=cwd)
            try:
                return answer(f"It has started, with the id {await process.started()}.")
            finally:
                process.detach()

    async def check_command(
        self,
        id: CommandId,
        workspace: Workspace = None,
        wait: Annotated[float, Field(ge=0, description="Seconds to wait for its end.")] = 0,
    ) -> CallToolResult:
        """Show the recent output of a background command, and its exit code if it has ended."""
        streams, options = self._streams()
        async with (
            self._workspaces.use(self._workspaces.lasting(workspace), opens=False) as sandbox,
            await sandbox.process(id, output_limit=1, on_output=options["on_output"]) as process,
        ):
            try:
                result = await process.wait(self._seconds(wait or 0.001))
            except LimitError:  # what it has written comes ahead of the answer to a further call
                if any(each.id == id and each.running for each in await sandbox.processes()):
                    return answer(report(["It is still running."], streams))
                result = await process.wait(self._timeout)
        return answer(report([f"exit code: {result.exit_code}"], streams))

    async def stop_command(self, id: CommandId, workspace: Workspace = None) -> CallToolResult:
        """Kill a background command, and all that it has started."""
        async with self._workspaces.use(self._workspaces.lasting(workspace), opens=False) as box:
            await box.send_signal(id)
        return answer("Killed.")
