"""Shows matplotlib's open figures, without importing matplotlib."""

from __future__ import annotations

import sys
from types import ModuleType

from .displays import Displays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Figures:
    def __init__(self, displays: Displays) -> None:
        self.displays = displays

    def patch(self, pyplot: ModuleType) -> None:
        """Makes pyplot.show send the figures."""

        def show(*_arguments: object, **_options: object) -> None:  # pyplot sets attributes on it
            self.send_open()

        vars(pyplot)["show"] = show

    def take_open(self) -> list[Any]:
        helpers = sys.modules.get("matplotlib._pylab_helpers")
        if not helpers or not helpers.Gcf.figs:
            return []
        managers = sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num)
        helpers.Gcf.destroy_all()
        return [manager.canvas.figure for manager in managers]

    def send_open(self, value: object = None) -> None:
        """Closes each figure, and sends it, unless it has been sent as the code's value."""
        if self.displays.records.fd >= 0:  # or a thread called show between two calls
            self.displays.display(*(figure for figure in self.take_open() if figure is not value))
