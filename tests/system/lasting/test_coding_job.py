"""The official MCP client does what a coding agent would."""

import re
import socket

import pytest
from dockerfiles import write
from harness import PATIENCE
from kept import Box
from mcp_client import connect

pytestmark = [pytest.mark.long, pytest.mark.time_limit(900)]

REPOSITORY = {
    "sums.py": "def mean(values):\r\n    total = sum(values)\r\n    return total / 2\r\n",
    "check.py": "from sums import mean\n\nassert mean([1, 2, 6]) == 3, 'wrong mean'\n",
}


def test_a_failing_test_is_fixed_and_the_change_comes_back(jiffy, userland, folder):
    repository = write(folder / "repository", REPOSITORY)
    flags = f"--volume={repository}:/work:overlay", "--workdir=/work", "--apply", "--memory=256M"
    with connect(jiffy, userland, *flags, "--timeout=300", "--calls=1") as session:

        def use(tool, fails=False, workspace="job", **arguments):
            return session.text(tool, fails, workspace=workspace, **arguments)

        test = {"command": "[[ -n $BASH ]] && python3 -B check.py"}
        assert "wrong mean" in use("run_command", True, **test)
        assert use("list_files").split()[::2] == ["check.py", "sums.py"]
        assert use("read_file", path="sums.py", first_line=3, lines=1) == "    return total / 2\r\n"
        use("checkpoint_workspace")
        use("run_command", command="rm sums.py")
        use("roll_back_workspace")
        assert "2 times" in use("edit_file", True, path="sums.py", old="total", new="all")
        use("fork_workspace", name="trial")
        use("edit_file", path="sums.py", old="total / 2\n", new="total / len(values)\n")
        use("run_command", **test)
        use("run_command", True, "trial", **test)
        assert use("list_changes", path="/work") == "changed sums.py"
        assert (repository / "sums.py").read_bytes() == REPOSITORY["sums.py"].encode()
        use("apply_changes", path="/work")
    assert (repository / "sums.py").read_bytes().endswith(b"total / len(values)\r\n")


def test_one_lasting_vm_serves_a_port_from_the_background_across_a_roll_back(base):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def fetch():
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read().split()[-1]

    with connect(base, "base", f"--publish={port}:80") as session:
        session.text("write_file", path="/www/page", content="first")
        started = session.text("start_command", command="httpd -h /www; echo serving; sleep 999")
        number = int(re.search(r"\d+", started)[0])
        assert (
            session.text("check_command", id=number, wait=2)
            == "It is still running.\nstdout:\nserving"
        )
        session.text("checkpoint_workspace", checkpoint="good")
        session.text("edit_file", path="/www/page", old="first", new="second")
        assert fetch() == b"second"
        assert "it has: good" in session.text("roll_back_workspace", True)
        session.text("roll_back_workspace", checkpoint="good")
        assert fetch() == b"first"
        session.text("stop_command", id=number)
        assert session.text("check_command", id=number, wait=60).startswith("exit code: 137")
        assert "apply_changes" in session.text("apply_changes", True, path="/www")


def test_a_kept_sandbox_and_a_writable_volume_outlast_the_server(base):
    base.output("volume", "create", "notes", "--size=32M")
    with connect(base, "base", "--volume=notes:/notes") as session:
        session.text("write_file", path="/notes/one", content="1")
    box = Box.start(base, "-v", "notes:/notes")
    with connect(base, f"--sandbox={box.name}") as session:
        session.text("run_command", command="cp /notes/one /two")
    assert box.output("cat /two") == "1"
