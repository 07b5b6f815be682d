import pytest
from kept import stop_all


@pytest.fixture(autouse=True)
def stop_sandboxes(jiffy):
    yield
    stop_all(jiffy)
