import pytest
from kept import stop_all
from project import make_tree
from secret_server import OTHER_VALUE, VALUE, SecretServer


@pytest.fixture
def repo(folder):
    return make_tree(folder / "repo")


@pytest.fixture(scope="session")
def small(ordinary):
    """The ordinary user's clones of 1 vCPU and 192 MiB."""
    return ordinary.create("small", "--image=probe", "--memory=192M")


@pytest.fixture(autouse=True)
def stop_sandboxes(ordinary):
    yield
    stop_all(ordinary)


@pytest.fixture(scope="session")
def whole_server(whole_world):
    return SecretServer(whole_world)


@pytest.fixture
def server(whole_server, world, monkeypatch):
    """From here on, jiffy trusts it and has two secrets in its environment."""
    whole_server.forget()
    monkeypatch.setenv("TOKEN", VALUE)
    monkeypatch.setenv("OTHER", OTHER_VALUE)
    monkeypatch.setenv("SSL_CERT_FILE", str(world.certificate))
    return whole_server
