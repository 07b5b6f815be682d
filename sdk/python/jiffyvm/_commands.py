"""Runs commands and code in one VM."""

import pathlib
import secrets
import signal
from typing import TypeVar

from . import _values as values
from ._cell import FOLDER, NOT_INSTALLED, Cell
from ._compatibility import Unpack
from ._delivery import DeliveringProcess
from ._files import AsyncFiles
from ._library import Handle, lib, text
from ._output import Collector
from ._process import AsyncProcess
from ._values import Struct
from ._waiting import in_thread, mode
from .errors import CodeError, CommandError, SetupError, StateError
from .options import CodeOptions, Command, CommandOptions, command_struct
from .results import Execution, Result

_INTERPRETER = pathlib.Path(__file__).parent / "guest"
_SETUP_SECONDS = 600

Kind = TypeVar("Kind", bound=AsyncProcess)


def given_input(options: CommandOptions) -> bytes | None:
    given = options.get("input")
    return None if given is None else values.content("input", given)


class Commands:
    """The half of AsyncSandbox that speaks to the guest. The other half starts and ends the VM."""

    _started: Handle | None = None
    _is_kept = False
    _has_interpreter = False

    @property
    def _handle(self) -> Handle:
        if self._started is None:
            raise StateError("this sandbox has not started; await it, or use it in async with")
        return self._started

    @property
    def id(self) -> str:
        pointer = self._handle.pointer
        return text(lib.jiffy_sandbox_id(pointer))

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._handle)

    async def _start_process(
        self,
        kind: type[Kind],
        command: Struct,
        collector: Collector,
        given: bytes | None,
        keeps_input: bool = False,
        ending: int = signal.SIGKILL,
    ) -> Kind:
        def start() -> Kind:
            return kind(self._handle, command, collector, given, keeps_input)

        if not mode.is_blocking and self._is_kept:
            return await in_thread(start, lambda process: process.send_signal(ending))
        return start()

    async def _complete(
        self, command: Struct, collector: Collector, given: bytes | None, ending: int
    ) -> Result:
        process = await self._start_process(AsyncProcess, command, collector, given, ending=ending)
        try:
            return await process.wait()
        finally:
            await process._close(ending)

    async def run(
        self, command: Command, *, timeout: float | None = None, **options: Unpack[CommandOptions]
    ) -> Result:
        """Runs a command to its end. One that fails or times out is a result, not an exception."""
        struct = command_struct(command, timeout, options)
        return await self._complete(
            struct, Collector(options), given_input(options), signal.SIGKILL
        )

    async def spawn(
        self,
        command: Command,
        *,
        stdin: bool = False,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """Starts a command. With `stdin`, its input stays open for `write`."""
        struct = command_struct(command, timeout, options)
        collector, given = Collector(options), given_input(options)
        if not collector.listener:
            return await self._start_process(AsyncProcess, struct, collector, given, stdin)
        process = await self._start_process(DeliveringProcess, struct, collector, given, stdin)
        process.begin()
        return process

    async def run_code(
        self, code: str, *, timeout: float | None = None, **options: Unpack[CodeOptions]
    ) -> Execution:
        """Runs Python in the sandbox's interpreter, whose variables last from call to call."""
        cell = Cell(code, timeout, options)
        result = await self._complete(cell.command, cell, cell.request, signal.SIGINT)
        if result.exit_code != NOT_INSTALLED or self._has_interpreter:
            self._has_interpreter = True
            return cell.conclude(result)
        await self._install_interpreter()
        cell = Cell(code, timeout, options)
        return cell.conclude(await self._complete(cell.command, cell, cell.request, signal.SIGINT))

    async def _install_interpreter(self) -> None:
        """The client renames its folder into place, so that two callers may do this at once."""
        draft = f"{FOLDER}.{secrets.token_hex(8)}"
        await self.files.upload(_INTERPRETER, draft, user="0:0")
        try:
            command = f"{draft}/client", "install", draft
            (await self.run(command, user="0:0", cwd="/", timeout=_SETUP_SECONDS)).check()
        except CommandError as error:
            raise SetupError(f"cannot set run_code up in the guest: {error}") from None

    async def _prepare_interpreter(self, imports: str) -> None:
        """Starts the interpreter with these imports, which one that replaces it repeats."""
        try:
            (await self.run_code(imports, timeout=_SETUP_SECONDS)).check()
        except CodeError as error:
            raise SetupError(f"cannot import the modules: {error}") from error
        if imports:
            await self.files.write(f"{FOLDER}/imports/{secrets.token_hex(8)}", imports)
