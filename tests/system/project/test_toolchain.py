"""Debian's own git, pip, pytest, npm, curl and Node, on a shared folder and with a secret."""

import base64
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import PROGRAMS, succeeded
from project import make_tree, read_tree
from secret_server import PORT, VALUE
from world import make_wheel

pytestmark = [pytest.mark.second_lane, pytest.mark.long, pytest.mark.time_limit(1800)]

GIT = "git -c user.name=a -c user.email=a@good.test"
URL = f"https://good.test:{PORT}"
SECRET = f"--secret=TOKEN@good.test:{PORT}"
PACKAGE = {
    "setup.py": "import setuptools\nsetuptools.setup(name='sums', py_modules=['sums'])\n",
    "sums.py": "def add(a, b):\n    return a - b\n",
    "tests/test_sums.py": "import sums\ndef test_add():\n    assert sums.add(2, 3) == 5\n",
}


@pytest.fixture(scope="module")
def tools(ordinary, workspace):
    ordinary.output("image", "import", "project", shutil.copy(PROGRAMS / "project.ext4", workspace))
    setup = "rm /usr/lib/python3*/EXTERNALLY-MANAGED"
    return ordinary.create("project", "--image=project", "--setup", setup)


def shell(script, folder):
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, text=True)


def make_repository(top, files):
    shell(f"git init -qb main; git add .; {GIT} commit -qm first", make_tree(top, files, owner=0))
    return make_tree(top, {})


def test_git_clones_moves_and_commits(tools, folder):
    repo = make_repository(folder / "repo", PACKAGE)
    script = f"""set -e; cd /work; git status -s; git mv sums.py maths.py; {GIT} commit -qm moved
        git clone -q . copy; cd copy; git mv tests checks; {GIT} commit -qm again; git gc -q"""
    assert tools.run_output(script, "-v", f"{repo}:/work", "-u1234") == ""
    look = "export GIT_DIR=.git; git fsck; git log --format=%s; ls"
    assert shell(look, repo / "copy").split() == [
        "again",
        "moved",
        "first",
        "checks",
        "maths.py",
        "setup.py",
    ]


def test_an_editable_install_is_tested_as_the_host_edits_it(tools, folder):
    repo = make_tree(folder / "repo", PACKAGE)
    script = """pip install -q --no-index --no-build-isolation -e /work
        cd /; python3 -m pytest -q /work/tests | tail -n 1 >&2; echo ready
        until grep -q + /work/sums.py; do sleep 1; done; python3 -m pytest -q /work/tests"""
    process = tools.run_until_ready(script, "-v", f"{repo}:/work")
    (repo / "sums.py").write_text(PACKAGE["sums.py"].replace("-", "+"))
    output, errors = process.communicate()
    assert b"1 failed" in errors and b"1 passed" in output


def test_npm_installs_from_a_registry(tools, folder, world):
    manifest = {"name": "answer", "version": "1.0.0", "bin": "main.js"}
    files = {"package.json": json.dumps(manifest), "main.js": "#!/usr/bin/node\nconsole.log(42)\n"}
    with tarfile.open(world.files / "answer.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512((world.files / "answer.tgz").read_bytes()).digest())
    source = {"tarball": "http://good.test/answer.tgz", "integrity": f"sha512-{digest.decode()}"}
    listing = {
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": source}},
    }
    (world.files / "answer").write_text(json.dumps(listing))

    repo = make_tree(folder / "repo", {"package.json": "{}"})
    script = (
        "npm install -s --no-audit --registry=http://good.test answer && node_modules/.bin/answer"
    )
    assert tools.run_output(script, "-v", f"{repo}:/work", "-w/work", "--allow=good.test") == "42\n"
    assert (repo / "node_modules/.bin/answer").read_text() == files["main.js"]


def test_git_pushes_with_the_real_value(tools, folder, world, server):
    shell("git init -qb main --bare pushed.git", world.files)
    repo = make_repository(folder / "repo", PACKAGE)
    push = f"git -C /work push -q https://me:$TOKEN@good.test:{PORT}/pushed.git main"
    tools.run_output(push, "-v", f"{repo}:/work:ro", SECRET)
    assert shell("git log --format=%s", world.files / "pushed.git") == "first\n"


CLIENTS = {
    "curl": f'curl -sSN -H "Key: $TOKEN" {URL}/stream',
    "requests": f"""python3 -c "import requests
print(requests.get('{URL}/stream', headers={{'Key': '$TOKEN'}}).text, end='')" """,
    "httpx": f"""python3 -c "import httpx
with httpx.stream('GET', '{URL}/stream', headers={{'Key': '$TOKEN'}}, timeout=None) as answer:
    print(*answer.iter_text(), sep='', end='')" """,
    "node": f"""node -e "https.get('{URL}/stream', {{headers: {{Key: process.env.TOKEN}}}},
        answer => answer.pipe(process.stdout))" """,
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_proxy_with_no_set_up(tools, server, client):
    server.may_go_on.set()
    printed = tools.run_output(CLIENTS[client], SECRET, "-u1234")
    assert printed == f"data: first\ndata: {'*' * len(VALUE)}\n"
    assert server.keys == [VALUE]


def test_pip_signs_in_to_an_index(tools, world, server):
    make_wheel(world.files / "private/answer")
    index = f"https://me:$TOKEN@good.test:{PORT}/private"
    tools.run_output(f"pip install -q --disable-pip-version-check -i {index} answer", SECRET)
    signed = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert {fields["Authorization"] for _, fields, _ in server.seen} == {f"Basic {signed}"}


def test_the_manuals_recipe_applies_the_better_fix(tools, folder):
    manual = (Path(__file__).parents[3] / "docs/folders.md").read_text()
    (recipe,) = re.findall(r"^```sh\n(.*?)^```$", manual, re.M | re.S)
    top = make_tree(folder / "top", {"empty": ""})
    make_wheel(top / "repo/wheels")
    files = {**PACKAGE, "requirements.txt": "--no-index\n--find-links wheels\nanswer\n"}
    files["tests/test_sums.py"] = "import answer\n" + files["tests/test_sums.py"]
    repo = make_tree(top / "repo", files)
    header = "--- a/sums.py\n+++ b/sums.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n"
    (top / "one.patch").write_text(header + "+    return a + b\n")
    (top / "two.patch").write_text(header + "+    return a * b\n")

    command = [*tools.wrapper, "sh", "-ec", recipe.replace("--image python", "--snapshot project")]
    variables = {**tools.environment, "PATH": f"{tools.prefix}/bin:/usr/bin:/bin"}
    printed = succeeded(subprocess.run(command, cwd=top, env=variables, capture_output=True))
    assert "1 passed" in printed and "1 failed" in printed and "C sums.py\n" in printed
    shutil.rmtree(repo / "wheels")
    assert read_tree(repo) == {**files, "sums.py": "def add(a, b):\n    return a + b\n"}
