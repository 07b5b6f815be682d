"""LangChain's own tests of a sandbox backend. test_adapters.py runs this.

They are written for deepagents 0.6, which requirements.txt therefore names. From 0.7 on, the base
class of every backend lets a write replace a file and gives absolute paths, which they refuse.
"""

import jiffyvm
import pytest
from jiffyvm.adapters.deepagents import JiffySandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestJiffySandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with jiffyvm.Sandbox("base") as sandbox:
            yield JiffySandbox(sandbox)
