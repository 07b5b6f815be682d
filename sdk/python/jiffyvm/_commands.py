"""Runs commands and code in one VM."""

import pathlib
import secrets
import signal
from collections.abc import Callable
from typing import TypeVar

from . import _values as values
from ._cell import FOLDER, NOT_INSTALLED, Cell, interpreter_folder
from ._compatibility import Unpack
from ._delivery import DeliveringProcess
from ._files import AsyncFiles
from ._library import Handle, Pointer, call, entries, ffi, lib, text, texts
from ._output import Collector
from ._process import AsyncProcess, signal_number
from ._values import Struct
from ._waiting import in_thread, mode, until_cancelled
from .errors import CodeError, CommandError, IncompatibleError, SetupError, StateError
from .options import CodeOptions, Command, CommandOptions, OutputOptions, command_struct
from .results import Execution, ProcessInfo, Result

_INTERPRETER = pathlib.Path(__file__).parent / "guest"
_SETUP_SECONDS = 600

Kind = TypeVar("Kind", bound=AsyncProcess)


def given_input(options: CommandOptions) -> bytes | None:
    given = options.get("input")
    return None if given is None else values.content("input", given)


def _describe(info: Pointer) -> ProcessInfo:
    return ProcessInfo(
        info.id,
        texts(info.arguments),
        info.started,
        info.is_running,
        info.has_input,
        info.has_terminal,
        None if info.is_running else info.exit_code,
        info.signal,
        info.timed_out,
        info.oom_killed,
    )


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
        hold_input: bool = False,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """Starts a command. With `stdin`, its input stays open for `write`.

        With `hold_input` it stays so after `detach` too, for whoever calls `process` later.
        """
        struct = command_struct(command, timeout, options)
        struct.fields.flags |= lib.JIFFY_COMMAND_LISTED
        if hold_input:
            struct.fields.flags |= lib.JIFFY_COMMAND_HOLD_INPUT
        collector, given, stdin = Collector(options), given_input(options), stdin or hold_input
        if not collector.listener:
            return await self._start_process(AsyncProcess, struct, collector, given, stdin)
        process = await self._start_process(DeliveringProcess, struct, collector, given, stdin)
        process.begin()
        return process

    async def _join(
        self, opener: Callable[[Pointer], Pointer], options: OutputOptions, stdin: bool
    ) -> AsyncProcess:
        """Returns once the guest has accepted it."""
        values.refuse_unknown(options, OutputOptions.__optional_keys__)
        collector = Collector(options)
        kind = DeliveringProcess if collector.listener else AsyncProcess
        process = await in_thread(lambda: kind(self._handle, opener, collector, None, stdin))
        process._is_attached = True
        if isinstance(process, DeliveringProcess):
            process.begin()
        try:
            await process.started()
        except BaseException:
            process.detach()
            raise
        return process

    async def processes(self) -> list[ProcessInfo]:
        """The commands that are running, and the last 64 spawned ones that have ended."""
        found = await until_cancelled(
            lambda: call(lib.jiffy_sandbox_processes, self._handle.pointer)
        )
        return [_describe(info) for info in entries(ffi.gc(found, lib.jiffy_free))]

    async def process(
        self, id: int, *, stdin: bool = False, replay: bool = True, **options: Unpack[OutputOptions]
    ) -> AsyncProcess:
        """Attaches to a listed command, whichever program started it. Closing this leaves it be.

        With `replay`, the output begins with the last 64 KiB that the command has written.
        """
        number = values.count("id", id)
        flags = lib.JIFFY_ATTACH_INPUT if stdin else 0
        flags |= 0 if replay else lib.JIFFY_ATTACH_ONLY_NEW
        attach = lib.jiffy_sandbox_attach
        return await self._join(lambda box: call(attach, box, number, flags), options, stdin)

    async def send_signal(self, id: int, number: int = signal.SIGKILL) -> None:
        """To a listed command's process group. SIGKILL reaches all its descendants."""
        arguments = values.count("id", id), signal_number(number)
        await until_cancelled(
            lambda: call(lib.jiffy_sandbox_signal, self._handle.pointer, *arguments)
        )

    async def connect(self, port: int) -> AsyncProcess:
        """A connection to a server on the guest's loopback address, which needs no network.

        `write` sends, and iterating receives. If nothing listens there, that raises GuestError.
        """
        number, connect = values.count("port", port, 16), lib.jiffy_sandbox_connect
        return await self._join(
            lambda box: call(connect, box, number), {"output_limit": 1024}, True
        )

    async def follow_log(self) -> AsyncProcess:
        """Iterate over it for `log()`, and for all that is added to that."""
        follow = lib.jiffy_sandbox_follow_log
        return await self._join(lambda box: call(follow, box), {"output_limit": 1024}, False)

    async def run_code(
        self,
        code: str,
        *,
        timeout: float | None = None,
        context: str | None = None,
        **options: Unpack[CodeOptions],
    ) -> Execution:
        """Runs Python in the sandbox's interpreter, whose variables last from call to call.

        Each name of a `context` has a further interpreter, with variables of its own.
        """
        folder = interpreter_folder(context)
        cell = Cell(code, timeout, options, folder)
        result = await self._complete(cell.command, cell, cell.request, signal.SIGINT)
        if result.exit_code != NOT_INSTALLED or (context is None and self._has_interpreter):
            self._has_interpreter |= context is None
            return cell.conclude(result)
        await self._install_interpreter(folder)
        cell = Cell(code, timeout, options, folder)
        return cell.conclude(await self._complete(cell.command, cell, cell.request, signal.SIGINT))

    async def close_context(self, context: str | None = None) -> None:
        """Ends that interpreter, or the usual one, even amid a call. Its next use starts one."""
        folder = interpreter_folder(context)
        ended = await self.run([f"{folder}/client", "remove"], user="0:0", cwd="/", timeout=60)
        if ended.exit_code != NOT_INSTALLED and await self.files.exists(folder):
            raise IncompatibleError(f"cannot end {folder}, which may be from an earlier release")
        self._has_interpreter &= context is not None

    async def _install_interpreter(self, folder: str) -> None:
        """The client renames its folder into place, so that two callers may do this at once."""
        draft = f"{folder}.{secrets.token_hex(8)}"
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
