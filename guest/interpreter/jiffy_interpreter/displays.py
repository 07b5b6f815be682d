"""Sends a value in each form that it offers, by the methods that notebooks look for."""

from __future__ import annotations

import binascii
import io
import sys
from types import ModuleType

from .records import Records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "json": "application/json",
    "latex": "text/latex",
    "javascript": "application/javascript",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "png": "image/png",
}
BINARY = ("jpeg", "pdf", "png")
PLAIN = (int, float, bool, str, bytes, list, tuple, dict, set)


def ask(value: object, method: str, **options: object) -> Any:
    """The method is looked up in the class, since a mock or a proxy would claim to have any."""
    if not hasattr(type(value), method):
        return None
    try:
        answer = getattr(value, method)(**options)
    except NotImplementedError:
        return None
    except Exception as error:  # the value itself is still good
        print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return answer[0] if isinstance(answer, tuple) and answer else answer  # the rest is metadata


def encode(form: str, data: object) -> bytes | None:
    try:
        if form == "json" and not isinstance(data, str):
            import json

            data = json.dumps(data, default=repr)
        if isinstance(data, str) and form in BINARY:
            return binascii.a2b_base64(data)
    except (ValueError, TypeError, ImportError) as error:
        print(f"cannot show the value as {form}: {error}", file=sys.stderr)
        return None
    if isinstance(data, str):
        return data.encode(errors="backslashreplace")
    return data if isinstance(data, bytes) else None


class Displays:
    def __init__(self, records: Records) -> None:
        self.records = records

    def send_form(self, form: str, data: bytes) -> None:
        """Of what was sent last. A PNG has a record of its own, which earlier hosts know too."""
        self.records.send(b"R", form.encode() + b"\0" + (b"" if form == "png" else data))
        if form == "png":
            self.records.send(b"P", data)

    def send(self, kind: bytes, value: object, bundle: Any = None) -> None:
        self.records.send(
            kind, repr(value) if bundle is None else str(bundle.get("text/plain", ""))
        )
        if type(value) in PLAIN:
            return
        bundle = bundle or ask(value, "_repr_mimebundle_", include=None, exclude=None)
        for form, media_type in FORMS.items():
            offered = bundle.get(media_type) if isinstance(bundle, dict) else None
            offered = ask(value, f"_repr_{form}_") if offered is None else offered
            if offered is not None and (data := encode(form, offered)) is not None:
                self.send_form(form, data)
        self.draw(value)

    def display(self, *values: object, raw: bool = False, **_options: object) -> None:
        """Shows each value. With `raw`, each is a dict of media types and their data."""
        for value in values if self.records.fd >= 0 else ():  # or a thread calls between two calls
            self.send(b"D", None if raw else value, value if raw else None)

    def draw(self, value: object) -> None:
        module = sys.modules.get("matplotlib.figure")
        if module and isinstance(value, module.Figure):
            file = io.BytesIO()
            value.savefig(file, format="png", bbox_inches="tight")
            self.send_form("png", file.getvalue())

    def patch(self, module: ModuleType) -> None:
        """For IPython's own `display`, which outside a notebook only prints."""
        vars(module)["display"] = self.display
