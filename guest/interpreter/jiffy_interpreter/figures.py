"""Turns matplotlib's figures into PNG records, without importing matplotlib."""

from __future__ import annotations

import io
import sys
from types import ModuleType

from .records import Records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Figures:
    def __init__(self, records: Records) -> None:
        self.records = records

    def patch(self, pyplot: ModuleType) -> None:
        """Makes pyplot.show send the figures."""

        def show(*_arguments: object, **_options: object) -> None:  # pyplot sets attributes on it
            self.send_open()

        vars(pyplot)["show"] = show

    def send(self, figure: Any) -> None:
        file = io.BytesIO()
        figure.savefig(file, format="png", bbox_inches="tight")
        self.records.send(b"P", file.getvalue())

    def take_open(self) -> list[Any]:
        helpers = sys.modules.get("matplotlib._pylab_helpers")
        if not helpers or not helpers.Gcf.figs:
            return []
        managers = sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num)
        helpers.Gcf.destroy_all()
        return [manager.canvas.figure for manager in managers]

    def send_open(self, value: object = None) -> None:
        """Closes each figure, and sends it. So too the code's value, if that is a picture."""
        if self.records.fd < 0:
            return  # a thread called show between two calls
        figures = self.take_open()
        module = sys.modules.get("matplotlib.figure")
        if module and isinstance(value, module.Figure):
            figures += [] if value in figures else [value]
        elif draw := getattr(type(value), "_repr_png_", None):
            picture = draw(value)
            picture = picture[0] if isinstance(picture, tuple) else picture
            if isinstance(picture, bytes):
                self.records.send(b"P", picture)
        for figure in figures:
            self.send(figure)
