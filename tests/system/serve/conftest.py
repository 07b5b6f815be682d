"""The server's tests have a state folder of their own, and no network but the test world's."""

import contextlib
import importlib
import os
import shutil

import pytest
from harness import PROGRAMS
from kept import stop_all
from serving import Server


@pytest.fixture(scope="session")
def operator(jiffy, workspace, whole_world):
    """A Jiffy that has the template "base"."""
    made = jiffy.but(home=workspace / "served")
    shutil.copytree(PROGRAMS / "home/images/userland", made.home / "images/userland")
    made.output("serve", "--make-base=userland", "--memory=256M")
    return made


@pytest.fixture(scope="module")
def start_server(operator):
    with contextlib.ExitStack() as servers:
        servers.callback(stop_all, operator)
        yield lambda *flags: servers.enter_context(contextlib.closing(Server(operator, *flags)))


@pytest.fixture(scope="module")
def server(start_server):
    return start_server("--warm=1", "--allow=*.good.test", "--allow=good.test", "--max-upload=8M")


@pytest.fixture(scope="module")
def e2b(server):
    """The unmodified SDK, with the variables that the server has printed."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name, value in server.variables.items():
            patch.setenv(name, value)
        yield importlib.import_module("e2b")
