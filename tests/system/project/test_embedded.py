"""Folders and secrets from Python, in sandboxes and pools, and from an MCP client."""

import pytest
from mcp_client import connect
from project import FILES, make_tree, read_tree
from secret_server import PORT, VALUE

pytestmark = pytest.mark.usefixtures("base")

FETCH = f'wget -qO- --header "Key: $TOKEN" https://good.test:{PORT}/echo'


@pytest.fixture
def secrets(jiffyvm, server):
    return {"TOKEN": jiffyvm.Secret(VALUE, hosts=[f"good.test:{PORT}"])}


@pytest.mark.parametrize("reuse", [pytest.param(1, marks=pytest.mark.long), 3])
def test_each_call_of_a_pool_sees_the_folder_as_it_is_now(jiffyvm, repo, server, secrets, reuse):
    with jiffyvm.Pool(
        "base", 1, reuse=reuse, volumes=[f"{repo}:/work:overlay"], secrets=secrets
    ) as pool:
        for text in ("one", "two"):
            (repo / "README").write_text(text)
            result = pool.run(f"cat /work/README; rm /work/README; {FETCH} >/dev/null").check()
            assert result.stdout == text
    assert server.keys == [VALUE] * 2
    assert VALUE not in repr(secrets)


@pytest.mark.long
def test_a_fork_has_its_parents_overlay_and_secrets(jiffyvm, repo, server, secrets):
    with jiffyvm.Sandbox("base", volumes=[f"{repo}:/work:overlay"], secrets=secrets) as box:
        box.files.write("/work/src/c.py", "c\n")
        with box.fork() as fork:
            fork.run(f"rm /work/src/a.py /work/README; {FETCH}").check()
            changes = [jiffyvm.Change("deleted", "src/a.py"), jiffyvm.Change("added", "src/c.py")]
            assert fork.files.diff("/work/src") == changes
            fork.files.apply("/work/src")
            assert fork.files.diff("/work") == [jiffyvm.Change("deleted", "README")]
        assert box.run("ls /work/src").stdout == "b.py\nc.py\n"
    assert server.keys == [VALUE]
    assert read_tree(repo).keys() ^ FILES == {"src/a.py", "src/c.py"}


@pytest.mark.long
def test_copies_exclude_and_delete(jiffyvm, repo, folder):
    out = make_tree(folder / "out", {"old": "", "kept.log": ""})
    with jiffyvm.Sandbox("base") as box:
        box.files.write("/work/old", "")
        box.files.upload(f"{repo}/.", "/work", exclude=[".git", "*.py"], delete=True)
        box.files.download("/work/.", out, exclude=["*.log"], delete=True)
    assert read_tree(out) == {"README": "hello\n", "kept.log": ""}


@pytest.mark.long
def test_an_operator_gives_a_model_a_folder_and_a_secret(jiffy, repo, server):
    with connect(
        jiffy, "base", f"--volume={repo}:/work", f"--secret=TOKEN@good.test:{PORT}"
    ) as model:
        model.text("write_file", path="/work/new", content="new", workspace="w")
        answer = model.text("run_command", command=f"cat /work/README; {FETCH}")
    assert "hello" in answer and VALUE not in answer
    assert server.keys == [VALUE]
    assert read_tree(repo) == {**FILES, "new": "new"}
