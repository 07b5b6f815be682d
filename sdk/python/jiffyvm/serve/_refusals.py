"""Errors in E2B's two forms: a status with a message, and the Connect protocol's codes."""

import errno

from ..errors import InvalidError, JiffyError, LimitError, NotFoundError

_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    405: "unimplemented",
    408: "deadline_exceeded",
    409: "already_exists",
    413: "invalid_argument",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    507: "resource_exhausted",
}
_STATUSES = {
    errno.ENOENT: 404,
    errno.ENOTDIR: 400,
    errno.EISDIR: 400,
    errno.EINVAL: 400,
    errno.ELOOP: 400,
    errno.ENAMETOOLONG: 400,
    errno.ENOTEMPTY: 400,
    errno.EEXIST: 409,
    errno.EACCES: 403,
    errno.EPERM: 403,
    errno.EROFS: 403,
    errno.ENOSPC: 507,
}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def describe(self, is_rpc: bool = False) -> dict[str, object]:
        code = _CODES.get(self.status, "internal") if is_rpc else self.status
        return {"code": code, "message": str(self).encode(errors="replace").decode()}

    @classmethod
    def of(cls, error: JiffyError) -> "Refusal":
        kinds = {InvalidError: 400, NotFoundError: 404, LimitError: 400}
        usual = next((status for kind, status in kinds.items() if isinstance(error, kind)), 500)
        return cls(_STATUSES.get(error.errno or 0, usual), str(error))


def unsupported(what: str) -> Refusal:
    return Refusal(501, f"Jiffy does not support {what}")


def not_running() -> Refusal:
    """The SDKs look for these words."""
    return Refusal(502, "The sandbox was not found, or is paused")
