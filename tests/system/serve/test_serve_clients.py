"""E2B's own SDKs, unmodified, with real guests. .ci/run runs these although they are long."""

import importlib
import io
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import PROGRAMS, succeeded
from serving import OTHER_KEY

pytestmark = [pytest.mark.long, pytest.mark.time_limit(900)]


@pytest.fixture(scope="module")
def box(e2b):
    with importlib.import_module("e2b_code_interpreter").Sandbox.create(
        timeout=3000, envs={"A": "a"}
    ) as box:
        yield box


def test_commands_and_terminals(e2b, box):
    assert (
        box.commands.run('echo "$A$B $PWD $(id -un)"', envs={"B": "b"}).stdout
        == "ab /home/user user\n"
    )
    with pytest.raises(e2b.CommandExitException) as failure:
        box.commands.run("echo $HOME >&2; exit 3", user="root")
    assert (failure.value.exit_code, failure.value.stderr) == (3, "/root\n")
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 999", timeout=1)

    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80))
    terminal.disconnect()
    assert terminal.pid in [each.pid for each in box.commands.list()]
    again, shown = box.pty.connect(terminal.pid), []
    box.pty.resize(terminal.pid, e2b.PtySize(rows=31, cols=99))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    again.wait(on_pty=shown.append)
    assert b"31 99" in b"".join(shown) and not box.commands.kill(terminal.pid)


def test_files_and_watching(e2b, box):
    files, data = box.files, os.urandom(1 << 20) * 3
    assert files.make_dir("w") and not files.make_dir("w")
    watcher = files.watch_dir("w", recursive=True)
    files.write_files([{"path": "w/a/é.txt", "data": "é"}, {"path": "~/w/b", "data": b""}])
    assert ("a/é.txt", e2b.FilesystemEventType.CREATE) in [
        (each.name, each.type) for each in watcher.get_new_events()
    ]
    watcher.stop()
    files.write("w/large", io.BytesIO(data), gzip=True)
    assert files.read(files.rename("w/large", "w/moved").path, format="bytes") == data
    listed = [(each.path, each.owner) for each in files.list("w", depth=2)]
    assert listed == [(f"/home/user/w/{name}", "user") for name in ("a", "a/é.txt", "b", "moved")]
    with urllib.request.urlopen(
        box.download_url("w/a/é.txt", use_signature_expiration=600)
    ) as page:
        assert page.read() == "é".encode()
    files.remove("w")
    with pytest.raises(e2b.FileNotFoundException):
        files.read("w/b")
    with pytest.raises(e2b.SandboxException, match="does not support metadata"):
        files.write("tagged", "", metadata={"a": "b"})


def test_code_in_python_and_bash(e2b, box):
    ran = box.run_code("""
        import os
        class Table:
            def _repr_html_(self): return "<table>"
        !pwd
        display(Table())
        os.environ["A"]""")
    assert (ran.logs.stdout, ran.results[0].html, ran.text) == (["/home/user\n"], "<table>", "a")
    assert box.run_code("Table / 0").error.name == "TypeError"
    box.run_code("cd /tmp; kept=1", language="bash", envs={"ONCE": "x"})
    assert box.run_code("echo $PWD$kept$ONCE", language="bash").logs.stdout == ["/tmp1\n"]
    with pytest.raises(e2b.TimeoutException):
        box.run_code("while True: pass", timeout=1)
    assert box.run_code("Table.__name__").text == "Table"
    with pytest.raises(e2b.SandboxException, match="python and bash"):
        box.run_code("1", language="r")


def test_pausing_forking_and_snapshots(e2b, box):
    box.run_code("count = 1")
    (fork,) = box.fork()
    assert (
        fork.pause() and not fork.is_running() and fork.get_info().state == e2b.SandboxState.PAUSED
    )
    assert fork.connect().run_code("count += 1; count").text == "2"
    snapshot = fork.create_snapshot(name="counted")
    assert fork.kill() and not fork.kill()
    with type(box).create(snapshot.snapshot_id) as restored:
        assert restored.run_code("count").text == "2" and box.run_code("count").text == "1"
        assert 0 < restored.get_metrics()[0].mem_used < 256 << 20
    assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_a_built_template_serves_a_port_and_is_its_tenants_alone(e2b, server, box):
    parent = box.create_snapshot(name="parent").snapshot_id
    recipe = e2b.Template().from_template(parent).run_cmd("echo built >page")
    e2b.Template.build(
        recipe.set_start_cmd("python3 -m http.server 80", ": </dev/tcp/127.0.0.1/80"), "site"
    )
    with e2b.Sandbox.create("site") as site:
        assert server.send("GET", "/page", None, {"Host": site.get_host(80)}) == (200, b"built\n")
        assert server.api("DELETE", f"/sandboxes/{site.sandbox_id}", key=OTHER_KEY)[0] == 404
    assert server.api("POST", "/sandboxes", {"templateID": "site"}, OTHER_KEY)[0] == 404
    assert server.send("POST", "/sandboxes")[0] == 401


def test_the_packages_for_typescript(e2b):
    node = PROGRAMS / "node"
    command = [node / "bin/node", Path(__file__).with_name("client.mjs"), node / "clients"]
    assert succeeded(subprocess.run(command, capture_output=True)) == "done\n"
