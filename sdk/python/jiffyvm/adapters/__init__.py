"""Sandboxes for agent frameworks. Each module needs the package's extra of its name."""
