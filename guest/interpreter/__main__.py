"""Starts the interpreter of run_code in the guest. All of this folder must run on Python 3.8."""

import sys

from jiffy_interpreter.server import Server

sys.path[0] = ""
Server().serve()
