"""LangChain's own tests of a sandbox backend. test_adapters.py runs this."""

import jiffyvm
import pytest
from jiffyvm.adapters.deepagents import JiffySandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestJiffySandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with jiffyvm.Sandbox("base") as sandbox:
            yield JiffySandbox(sandbox)
