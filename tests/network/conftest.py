"""The network's helpers with no VM: the tests, or this machine's own kernel, play the guest."""

import pytest

pytest.register_assert_rewrite("attached")

from attached import Attached  # noqa: E402
from world import World  # noqa: E402


@pytest.fixture(scope="session")
def whole_world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture
def world(whole_world):
    whole_world.forget()
    return whole_world


@pytest.fixture
def attach(world):
    """Starts helpers with the options of jiffy run."""
    started = []

    def start(*options, variables=None):
        started.append(Attached(world, options, variables or {}))
        return started[-1]

    yield start
    for network in started:
        network.finish()


@pytest.fixture
def guest(attach):
    """The same, with a network namespace as their guest."""
    return lambda *options: attach(*options).plug_in()
