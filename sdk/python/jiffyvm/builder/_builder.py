"""Follows a Dockerfile's instructions."""

import contextlib
import csv
import dataclasses
import posixpath
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from e2b_dockerfile_utils import DockerfileHeredoc, chomp_heredoc_content, parse_heredoc

from .._sandbox import AsyncSandbox
from ..errors import InvalidError, JiffyError, NotFoundError, SystemCallError, make_error
from ..options import BuildOptions, assignments
from ..results import printable
from . import _placing as placing
from ._context import Context
from ._copying import Copy, manner_of
from ._dockerfile import IGNORED, Dockerfile, Instruction, Section
from ._steps import Stage, Steps

_PLATFORM = {
    f"{side}{name}": value
    for side in ("BUILD", "TARGET")
    for name, value in {
        "PLATFORM": "linux/amd64",
        "OS": "linux",
        "ARCH": "amd64",
        "VARIANT": "",
    }.items()
}
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy")  # need no ARG
_SCRIPT_FOLDER = "/dev/shm"  # which is in memory
_MOUNT_SYNONYMS = {"dst": "target", "destination": "target", "src": "source"}


def _contents(heredoc: DockerfileHeredoc) -> str:
    return chomp_heredoc_content(heredoc.content) if heredoc.chomp else heredoc.content


@dataclasses.dataclass
class _Mount:
    """A RUN --mount. Without a copy to make, it is an empty folder."""

    target: str
    owner: str
    copy: Copy | None


@dataclasses.dataclass
class _Progress:
    """A stage, as far as its instructions have taken it."""

    index: int
    stage: Stage
    arguments: dict[str, str]
    has_own_command: bool = False

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.stage.env

    def absolute(self, path: str) -> str:
        whole = posixpath.normpath(posixpath.join("/", self.stage.cwd, path))
        return "/" + whole.lstrip("/")


class Builder:
    def __init__(self, context: Path, options: BuildOptions) -> None:
        given = options.get("dockerfile")
        self._file = Dockerfile(context, None if given is None else Path(given))
        self._context = Context(context, self._file.path)
        self._steps = Steps(options)
        self._target = options.get("target")
        self._given = dict(options.get("build_args") or {})
        assignments(self._given, "build_args")
        self._global = dict(_PLATFORM)
        self._built: dict[int, _Progress] = {}
        self._declared: set[str] = set()

    @contextlib.contextmanager
    def _blaming(self, line: Instruction) -> Iterator[None]:
        try:
            yield
        except (JiffyError, OSError) as error:
            if str(error).startswith(f"{self._file.path}:"):  # in a stage that this one needs
                raise
            code = error.code if isinstance(error, JiffyError) else SystemCallError.code
            message = f"{self._file.place(line)}: {printable(line.original[:160])}: {error}"
            raise make_error(code, message, error.errno) from None

    def _declare(self, line: Instruction, into: dict[str, str], known: Mapping[str, str]) -> None:
        for word in line.args:
            name, has_default, default = word.partition("=")
            self._declared.add(name)
            if name in self._given:
                into[name] = self._given[name]
            elif has_default:
                into[name] = self._file.expand(default, {**into, **known})
            elif name in self._global:
                into[name] = self._global[name]

    def _flags(self, line: Instruction, variables: Mapping[str, str]) -> list[tuple[str, str]]:
        parts = (flag.removeprefix("--").partition("=") for flag in line.flags)
        return [(name, self._file.expand(value, variables)) for name, _, value in parts]

    def _index_of(self, name: str, before: int) -> int | None:
        names = [section.name for section in self._file.sections[:before]]
        return names.index(name.lower()) if name.lower() in names else None

    async def _origin(self, name: str | None, before: int) -> Stage | None:
        """What a --from names."""
        if not name:
            return None
        index = int(name) if name.isdecimal() else self._index_of(name, len(self._file.sections))
        if index is None:
            return await self._steps.begin(name)
        if index >= before:
            raise InvalidError(f"--from={name} is no earlier stage")
        return (await self._build(index)).stage

    async def _begin(self, index: int, section: Section) -> _Progress:
        platform = dict(self._flags(section.start, self._global)).get("platform")
        if platform and not f"{platform}/".startswith("linux/amd64/"):
            raise InvalidError("Jiffy runs only linux/amd64")
        base = self._file.expand(section.start.args[0], self._global)
        if (earlier := self._index_of(base, index)) is not None:
            if any(line.name == "ONBUILD" for line in self._file.sections[earlier].body):
                raise InvalidError("ONBUILD is not supported; write those steps in this stage")
            parent = await self._build(earlier)
            return _Progress(index, parent.stage.copy(), dict(parent.arguments))
        self._steps.say(f"FROM {base}")
        proxies = {name: value for name, value in self._given.items() if name.lower() in _PROXIES}
        return _Progress(index, await self._steps.begin(base), proxies)

    async def _build(self, index: int) -> _Progress:
        if index not in self._built:
            section = self._file.sections[index]
            with self._blaming(section.start):
                progress = await self._begin(index, section)
            for line in section.body:
                with self._blaming(line):
                    await self._follow(line, progress)
            self._built[index] = progress
        return self._built[index]

    async def _follow(self, line: Instruction, progress: _Progress) -> None:
        stage, expand = progress.stage, partial(self._file.expand, variables=progress.variables)
        if line.name == "ARG":
            self._declare(line, progress.arguments, stage.env)
        elif line.name == "ENV":
            for name, value in zip(line.args[::3], line.args[1::3], strict=True):
                stage.env[expand(name)] = expand(value)
            assignments(stage.env, "ENV")
        elif line.name == "USER":
            stage.user = expand(line.args[0])
        elif line.name == "SHELL":
            stage.shell = line.args
        elif line.name == "CMD":
            stage.command = line.args if line.json else [*stage.shell, *line.args]
            progress.has_own_command = True
        elif line.name == "ENTRYPOINT":
            stage.entrypoint = line.args if line.json else [*stage.shell, *line.args]
            stage.command = stage.command if progress.has_own_command else []
        elif line.name == "WORKDIR":
            stage.cwd = folder = progress.absolute(expand(line.args[0]))
            owner = stage.user or "0:0"
            await self._steps.take(
                stage,
                line.original,
                ("WORKDIR", folder, owner),
                lambda sandbox: placing.make_folder(sandbox.files, folder, owner),
            )
        elif line.name == "RUN":
            await self._run(line, progress)
        elif line.name not in IGNORED:
            await self._copy(line, progress)

    async def _copy(self, line: Instruction, progress: _Progress) -> None:
        flags = dict(self._flags(line, progress.variables))
        expand = partial(self._file.expand, variables=progress.variables)
        *sources, last = (
            expand(word) for word in line.args if not (line.heredocs and parse_heredoc(word))
        )
        for source in sources:
            if "://" in source or source.startswith("git@"):
                raise InvalidError("a download would bypass the allow-list; fetch it in a RUN")
        destination = progress.absolute(last)
        if last.endswith(("/", "/.")) or last == ".":
            destination = destination.rstrip("/") + "/"
        texts = {
            each.name: expand(_contents(each), is_text=True) if each.expand else _contents(each)
            for each in line.heredocs
        }
        origin = await self._origin(flags.get("from"), progress.index)
        copy = Copy(
            self._steps,
            origin or self._context,
            sources,
            destination,
            manner_of(flags),
            texts,
            line.name == "ADD",
        )
        await self._steps.take(
            progress.stage, line.original, copy.inputs(), lambda sandbox: copy.make(sandbox.files)
        )

    async def _mount(self, text: str, progress: _Progress) -> _Mount | None:
        parts = (field.partition("=") for field in next(csv.reader([text])))
        fields = {_MOUNT_SYNONYMS.get(name, name): value for name, _, value in parts}
        kind = fields.get("type", "bind")
        if kind in ("secret", "ssh"):
            if fields.get("required", "false") != "false":
                raise InvalidError(f"no {kind} can be mounted; use --secret, which no VM can read")
            return None
        target = progress.absolute(fields.get("target") or "/")
        if kind not in ("bind", "cache", "tmpfs") or target == "/":
            raise InvalidError("--mount takes type=bind, cache or tmpfs, and a target other than /")
        copy = None
        if kind == "bind":
            origin = await self._origin(fields.get("from"), progress.index)
            copy = Copy(self._steps, origin or self._context, [fields.get("source", ".")], target)
        owner = f"{fields.get('uid', 0)}:{fields.get('gid', 0)}"
        return _Mount(target, progress.stage.user or owner if kind == "tmpfs" else owner, copy)

    @staticmethod
    def _command(line: Instruction, stage: Stage) -> tuple[list[str], str | None]:
        """The command of a RUN, and the contents of its program if that is a here-document."""
        if line.json:
            return line.args, None
        text = line.args[0]
        if len(line.heredocs) == 1 and parse_heredoc(text):
            script = _contents(line.heredocs[0])
            if script.startswith("#!"):
                return [f"{_SCRIPT_FOLDER}/jiffy-step"], script
            return [*stage.shell, script], None
        return [
            *stage.shell,
            text + "".join(f"\n{each.content}{each.name}" for each in line.heredocs),
        ], None

    async def _run(self, line: Instruction, progress: _Progress) -> None:
        stage, flags = progress.stage, self._flags(line, progress.variables)
        command, script = self._command(line, stage)
        wanted = [await self._mount(text, progress) for name, text in flags if name == "mount"]
        mounts = sorted(filter(None, wanted), key=lambda mount: mount.target)
        if (network := dict(flags).get("network", "default")) not in ("default", "none"):
            raise InvalidError("--network takes default or none")
        is_online = network == "default"

        async def work(sandbox: AsyncSandbox) -> None:
            files = sandbox.files
            async with contextlib.AsyncExitStack() as undoing:
                for mount in mounts:
                    await undoing.enter_async_context(placing.set_aside(files, mount.target))
                    if mount.copy:
                        await mount.copy.make(files)
                    else:
                        await placing.make_folder(files, mount.target, mount.owner)
                if script:
                    await files.write(command[0], script, mode=0o755)
                await self._steps.run(sandbox, command, progress.variables, stage.cwd, stage.user)

        mounted = [(each.target, each.owner, each.copy and each.copy.inputs()) for each in mounts]
        inputs = command, script, progress.variables, stage.cwd, stage.user, mounted, is_online
        await self._steps.take(stage, line.original, inputs, work, is_online=is_online)

    async def build(self, name: str) -> None:
        for line in self._file.heading:
            with self._blaming(line):
                self._declare(line, self._global, {})
        count = len(self._file.sections)
        index = count - 1 if self._target is None else self._index_of(self._target, count)
        if index is None:
            names = ", ".join(filter(None, (section.name for section in self._file.sections)))
            raise NotFoundError(f"there is no stage {self._target!r}; there are: {names or 'none'}")
        stage = (await self._build(index)).stage
        for unused in sorted(self._given.keys() - self._declared):
            if unused.lower() not in _PROXIES:
                self._steps.say(f"no ARG took the build argument {unused}")
        await self._steps.save(stage, name)
