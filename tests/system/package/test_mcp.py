"""jiffy-mcp, driven by the official client over standard input and output, with real guests."""

import base64

import pytest
from harness import PROGRAMS, wait_until
from mcp_client import connect

pytestmark = [pytest.mark.long, pytest.mark.second_lane, pytest.mark.time_limit(1200)]

PNG = b"\x89PNG\r\n\x1a\n"
FLAGS = ["--module=matplotlib.pyplot as plt", "--workspaces=2", "--output-limit=1K"]


@pytest.fixture(scope="module")
def session(jiffy):
    jiffy.output("image", "import", "plots", PROGRAMS / "science.ext4")
    with connect(jiffy, "plots", *FLAGS, "--timeout=300") as session:
        yield session


def test_an_unknown_argument_is_refused(session):
    refusal = session.text("run_command", fails=True, command="true", workspace_id="w")
    assert "no argument 'workspace_id'" in refusal


def test_the_tools_take_nothing_that_widens_a_limit(session):
    tools = session.portal.call(session.client.list_tools).tools
    assert {tool.name: sorted(tool.input_schema["properties"]) for tool in tools} == {
        "run_command": ["command", "cwd", "stdin", "timeout", "workspace"],
        "run_python": ["code", "timeout", "workspace"],
        "start_command": ["command", "cwd", "workspace"],
        "check_command": ["id", "wait", "workspace"],
        "stop_command": ["id", "workspace"],
        "read_file": ["encoding", "first_line", "lines", "path", "workspace"],
        "list_files": ["path", "workspace"],
        "edit_file": ["new", "old", "path", "replace_all", "workspace"],
        "fork_workspace": ["name", "workspace"],
        "checkpoint_workspace": ["checkpoint", "workspace"],
        "roll_back_workspace": ["checkpoint", "workspace"],
        "write_file": ["content", "encoding", "path", "workspace"],
        "close_workspace": ["workspace"],
    }
    assert all(tool.description for tool in tools)
    link = "cat /sys/class/net/eth0/operstate"
    assert session.text("run_command", command=link).endswith("down")
    assert "no argument 'allow'" in session.text("run_command", True, command=link, allow=["*"])


def test_each_call_gets_a_fresh_vm(session):
    said = session.text("run_command", command="cat >mark; pwd; ls mark >&2", cwd="/tmp", stdin="")
    assert said == "exit code: 0\nstdout:\n/tmp\nstderr:\nmark"
    assert "exit code: 1" in session.text("run_command", True, command="test -e /tmp/mark")
    assert session.text("run_python", code="x = 2; print(x); x * 21") == "stdout:\n2\nvalue:\n42"
    assert "NameError: name 'x'" in session.text("run_python", True, code="x")


def test_a_workspace_lasts_until_it_is_closed(session):
    data = base64.b64encode(bytes(range(256))).decode()
    session.text("write_file", workspace="a", path="/w/text", content="é")
    session.text("write_file", workspace="a", path="/w/bytes", content=data, encoding="base64")
    session.text("run_python", workspace="a", code="text = open('/w/text').read()")
    assert session.text("run_python", workspace="a", code="text * 2") == "value:\n'éé'"
    assert session.text("read_file", workspace="a", path="/w/text") == "é"
    assert session.text("read_file", workspace="a", path="/w/bytes", encoding="base64") == data
    assert "/w/text" in session.text("read_file", True, path="/w/text")
    assert "exit code: 2" in session.text("run_command", True, workspace="b", command="ls /w")
    assert "close one of: a, b" in session.text("run_command", True, workspace="c", command=":")
    for name in "ab":
        session.text("close_workspace", workspace=name)
    assert "no workspace 'a'" in session.text("read_file", True, workspace="a", path="/w/text")


def test_time_outs(session):
    said = session.text("run_command", True, command="echo so far; sleep 999", timeout=5)
    assert "timed out after 5 s" in said and said.endswith("so far")
    assert "timed out after 2 s" in session.text("run_python", True, code="while 1: 0", timeout=2)


def test_cancelling_a_call_ends_its_command(session):
    def sleepers():
        names = "cat /proc/*/comm || :"
        return session.text("run_command", workspace="c", command=names).count("sleep")

    arguments = {"workspace": "c", "command": "sleep 999"}
    call = session.portal.start_task_soon(session.client.call_tool, "run_command", arguments)
    wait_until(sleepers)
    call.cancel()
    wait_until(lambda: not sleepers())
    session.text("close_workspace", workspace="c")


def test_long_and_binary_output(session):
    said = session.text("run_command", command="seq 100000")
    assert "\n1\n2\n" in said and said.endswith("99999\n100000") and len(said) < 1200
    assert "587871 of 588895 bytes are cut" in said
    said = session.text("run_command", command=r"printf 'a\0\377\033'")
    assert "4 bytes of binary data" in said and said.endswith(r"a\x00\xff\x1b")


def test_a_plot_comes_as_an_image(session):
    code = "plt.plot([1, 4, 9]); plt.savefig('/plot.png')"
    results = [
        session.call("run_python", workspace="plot", code=code),
        session.call("read_file", workspace="plot", path="/plot.png"),
    ]
    session.text("close_workspace", workspace="plot")
    for result in results:
        _, image = result.content
        assert image.mime_type == "image/png" and base64.b64decode(image.data).startswith(PNG)


@pytest.mark.parametrize(
    ("tool", "arguments", "phrase"),
    [
        ("run_command", {"command": "a\0b"}, "NUL"),
        ("run_command", {"command": ":", "cwd": "/absent"}, "/absent"),
        ("run_command", {"command": ":", "timeout": -1}, "timeout"),
        ("run_command", {"command": ":", "workspace": "../a"}, "workspace"),
        ("write_file", {"path": "/a", "content": "a"}, "workspace"),
        (
            "write_file",
            {"path": "/a", "content": "é", "workspace": "a", "encoding": "base64"},
            "64",
        ),
        ("read_file", {"path": "/dev/zero"}, "no regular file"),
        ("read_file", {"path": "/bin/ls", "encoding": "base64"}, "split it"),
    ],
)
def test_a_wrong_argument_is_explained(session, tool, arguments, phrase):
    assert phrase in session.text(tool, True, **arguments)


def test_the_operators_limits_hold(jiffy):
    with connect(jiffy, "probe", "--memory=128M", "--timeout=4", "--lifetime=6") as session:
        call = {"workspace": "a", "command": "sleep 999", "timeout": 999}
        assert "timed out after 4 s" in session.text("run_command", True, **call)
        assert "'a' has ended" in session.text("run_command", True, **call)
        session.text("run_command", workspace="a", command=":")
        assert "timed out after 4 s" in session.text("read_file", True, path="/proc/kmsg")
