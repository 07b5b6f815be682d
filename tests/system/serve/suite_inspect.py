"""Inspect's own checks of a sandbox, and one evaluation. test_adapters.py runs this."""

import asyncio

import jiffyvm
import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv


@pytest.fixture(scope="module")
def environment():
    kind = registry_find_sandboxenv("jiffy")  # by its entry point
    config = kind.config_deserialize({"source": "base", "cwd": "/home/user"})
    environments = asyncio.run(kind.sample_init("check", config, {}))
    # The checks give this 10 s, which an emulated host cannot keep to when the disk is cold.
    asyncio.run(
        environments["default"].exec(
            ["adduser", "--comment=", "--disabled-password", "a"], user="root"
        )
    )
    yield environments["default"]
    asyncio.run(kind.sample_cleanup("check", config, environments, False))


@pytest.mark.parametrize("name", self_check.__all__)
async def test_self_check(environment, name):
    await getattr(self_check, name)(environment)


@scorer(metrics=[accuracy()])
def has_the_sum():
    async def score(state, target):
        return Score(value=float((await sandbox().read_file("sum")).strip() == target.text))

    return score


def test_a_scripted_model_solves_a_task_in_an_image_from_a_dockerfile(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nWORKDIR /task\nRUN echo 30 >first")
    turns = [
        ModelOutput.for_tool_call(
            "mockllm/model", "bash", {"command": "echo $(($(cat first) + $(cat second))) >sum"}
        ),
        ModelOutput.from_content("mockllm/model", "done"),
    ]
    for turn in turns:  # or the model would download a tokenizer to count with
        turn.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    kind = registry_find_sandboxenv("jiffy")
    task = Task(
        [Sample("Add the numbers.", target="42", files={"second": "12"})],
        solver=[use_tools(bash()), generate()],
        scorer=has_the_sum(),
        sandbox=(
            "jiffy",
            kind.config_deserialize({"source": str(tmp_path / "Dockerfile"), "memory": "256M"}),
        ),
    )
    model = get_model("mockllm/model", custom_outputs=turns)
    (log,) = eval(task, model=model, log_dir=str(tmp_path / "logs"), display="none")
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert {vm.labels.get("inspect-task") for vm in jiffyvm.vms()} <= {"check"}
