"""The adapters, as far as they go with no VM. system/serve/test_adapters.py has their suites."""

import asyncio
import inspect

import jiffyvm
import pytest


def test_inspect_finds_the_sandbox_and_it_refuses_what_it_cannot_do():
    from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

    kind = registry_find_sandboxenv("jiffy")
    assert not inspect.isabstract(kind)
    assert kind.config_deserialize({"source": "a", "allow": ["b.test"]}).allow == ("b.test",)
    with pytest.raises(ValueError, match="memroy"):
        kind.config_deserialize({"memroy": "1G"})
    with pytest.raises(jiffyvm.InvalidError, match="Compose"):
        asyncio.run(kind.task_init("task", "compose.yaml"))


def test_the_backend_has_all_that_deepagents_needs():
    from deepagents.backends.protocol import execute_accepts_timeout
    from jiffyvm.adapters.deepagents import JiffySandbox

    assert not inspect.isabstract(JiffySandbox) and execute_accepts_timeout(JiffySandbox)
