"""Reads a Dockerfile into stages, and refuses at once what no step could do."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import e2b_dockerfile_utils as parser
from e2b_dockerfile_utils import DockerfileInstruction as Instruction

from ..errors import InvalidError, NotFoundError
from ._context import read_text

_MOST_BYTES = 1 << 20
# Jiffy keeps no such settings, and ONBUILD is for images that are built from this one.
IGNORED = ("EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "ONBUILD", "STOPSIGNAL", "VOLUME")
_FLAGS = {
    "ADD": ("chown", "chmod", "link"),
    "ARG": (),
    "CMD": (),
    "COPY": ("from", "chown", "chmod", "link"),
    "ENTRYPOINT": (),
    "ENV": (),
    "FROM": ("platform",),
    "RUN": ("mount", "network"),
    "SHELL": (),
    "USER": (),
    "WORKDIR": (),
}
_FEWEST_ARGUMENTS = {"ADD": 2, "COPY": 2, "CMD": 0, "ENTRYPOINT": 0}

__all__ = ["IGNORED", "Dockerfile", "Instruction", "Section"]


@dataclasses.dataclass
class Section:
    """The lines of one stage."""

    start: Instruction
    name: str | None
    body: list[Instruction]


def _find_fault(line: Instruction) -> str | None:
    if line.name in IGNORED:
        return None
    if line.name not in _FLAGS:
        return f"{line.name} is not supported"
    for flag in line.flags:
        if flag.partition("=")[0].removeprefix("--") not in _FLAGS[line.name]:
            return f"{line.name} does not take {flag[:40]!r} here"
    if len(line.args) < (fewest := _FEWEST_ARGUMENTS.get(line.name, 1)):
        return f"{line.name} takes at least {'two arguments' if fewest > 1 else 'one argument'}"
    if line.name == "SHELL" and not line.json:
        return 'SHELL takes a list, such as ["/bin/bash", "-c"]'
    if (
        line.name == "FROM"
        and [word.upper() for word in line.args[1:-1]] != ["AS"]
        and line.args[1:]
    ):
        return "FROM takes an image, and then perhaps AS and a name"
    return None


class Dockerfile:
    def __init__(self, context: Path, given: Path | None) -> None:
        if not context.is_dir():
            raise NotFoundError(f"the context {context} is not a folder")
        usual = (context / name for name in ("Dockerfile", "Containerfile"))
        self.path = given or next(filter(Path.exists, usual), context / "Dockerfile")
        if not self.path.is_file():
            raise NotFoundError(f"there is no file {self.path}; name the Dockerfile to use")
        if self.path.stat().st_size > _MOST_BYTES:
            raise InvalidError(f"{self.path} is over {_MOST_BYTES >> 20} MiB; is it a Dockerfile?")
        try:
            tree = parser.parse_dockerfile_ast(read_text(self.path))
        except parser.DockerfileSyntaxError as error:
            raise InvalidError(f"{self.path}: {error}") from None
        self._escape = tree.escape_token
        self.heading: list[Instruction] = []  # each is an ARG
        self.sections: list[Section] = []
        for line in tree.instructions:
            self._add(line)
        if not self.sections:
            raise InvalidError(f"{self.path} has no FROM")

    def _add(self, line: Instruction) -> None:
        if fault := _find_fault(line):
            raise InvalidError(f"{self.place(line)}: {fault}")
        if line.name == "FROM":
            self.sections.append(Section(line, line.args[2].lower() if line.args[1:] else None, []))
        elif self.sections:
            self.sections[-1].body.append(line)
        elif line.name == "ARG":
            self.heading.append(line)
        else:
            raise InvalidError(f"{self.place(line)}: only ARG can come before the first FROM")

    def place(self, line: Instruction) -> str:
        return f"{self.path}:{line.start_line}"

    def expand(self, word: str, variables: Mapping[str, str], is_text: bool = False) -> str:
        """Replaces variables, and unless it `is_text`, removes quotes."""
        lexer = parser.ShellLex(
            self._escape, skip_process_quotes=is_text, env=variables, skip_unset_env=False
        )
        try:
            return lexer.process_word(word)
        except ValueError as error:
            raise InvalidError(str(error)) from None
