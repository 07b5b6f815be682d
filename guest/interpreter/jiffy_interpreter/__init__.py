"""The interpreter of run_code. It uses only what even python3-minimal has."""

import os

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
NAME = os.path.basename(FOLDER).lstrip(".")  # of its sockets too; each context has its own
