"""A backend for LangChain's deepagents: create_deep_agent(backend=JiffySandbox(sandbox)).

Its file tools need python3 in the guest. Carries guest-controlled bytes.
"""

import errno

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from .._blocking import Sandbox
from ..errors import InvalidError, JiffyError
from ..results import Output

_ERRORS = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
}


def _name_of(error: JiffyError) -> str:
    return _ERRORS.get(
        error.errno or 0, "invalid_path" if isinstance(error, InvalidError) else str(error)
    )


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise InvalidError("a path must be absolute")
    return path


class JiffySandbox(BaseSandbox):
    """The sandbox stays the caller's to close. Files have the permissions of its default user."""

    def __init__(
        self, sandbox: Sandbox, *, timeout: int = 1800, output_limit: int = 16 << 20
    ) -> None:
        self._sandbox, self._timeout, self._limit = sandbox, timeout, output_limit
        self._files = sandbox.files.as_user()
        self._shell = "/bin/bash" if sandbox.files.exists("/bin/bash") else "/bin/sh"

    @property
    def id(self) -> str:
        return self._sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Both streams come as one. A time-out of 0 is none."""
        seconds = self._timeout if timeout is None else timeout
        kept, size = bytearray(), 0

        def take(output: Output) -> None:
            nonlocal size
            size += len(output.data)
            kept.extend(output.data[: self._limit - len(kept)])

        result = self._sandbox.run(
            [self._shell, "-c", command], timeout=seconds or None, on_output=take, output_limit=1
        )
        note = f"\nThe command timed out after {seconds} s." if result.timed_out else ""
        return ExecuteResponse(
            kept.decode(errors="replace") + note, result.exit_code, size > len(kept)
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, content in files:
            try:
                self._files.write(_absolute(path), content)
                responses.append(FileUploadResponse(path))
            except JiffyError as error:
                responses.append(FileUploadResponse(path, _name_of(error)))
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                responses.append(
                    FileDownloadResponse(path, self._files.read_bytes(_absolute(path)))
                )
            except JiffyError as error:
                responses.append(FileDownloadResponse(path, error=_name_of(error)))
        return responses
