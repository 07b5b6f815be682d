"""One boot of a test host serves all the tests. tests/run starts a session for each host."""

import shlex

import machine
import pytest
from matrix import HOSTS

# Leaves a process from before the snapshot, and memory that no typical call touches. Less data than
# this can lie wholly in the chunks that are mapped for the working set's sake.
SETUP = "probe watch; probe fill /dev/shm/data 16; cat /proc/uptime >/uptime"


def pytest_addoption(parser):
    parser.addoption("--host", choices=[host.name for host in HOSTS], required=True)


def pytest_generate_tests(metafunc):
    chosen = [host for host in HOSTS if host.name == metafunc.config.getoption("host")]
    metafunc.parametrize("host", chosen, ids=lambda host: host.name, scope="session")


@pytest.fixture(scope="session", autouse=True)
def computer(host, tmp_path_factory):
    with machine.boot(host, tmp_path_factory.mktemp("host")) as booted:
        yield booted


@pytest.fixture(scope="session")
def root(computer):
    return machine.Account(computer, 0)


@pytest.fixture(scope="session")
def ordinary(computer):
    return machine.Account(computer, machine.ORDINARY_ID)


@pytest.fixture(params=["root", "ordinary"])
def anyone(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def two_vcpus(root, ordinary):
    """The name of a snapshot that both accounts have."""
    ordinary.output("jiffy image import probe /build/tests/system/probe.ext4")
    size = "--cpus=2 --memory=128M"
    ordinary.output(f"jiffy snapshot create two --image=probe {size} --setup={shlex.quote(SETUP)}")
    root.output(f"cp -rl {ordinary.home}/snapshots/two {root.home}/snapshots")
    return "two"
