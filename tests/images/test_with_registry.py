"""Imports from Debian's docker-registry, on the loopback of a network namespace of its own.

The process stays in there, so this file's name makes it the last.
"""

import json
import subprocess

import pytest
from conftest import BUILD
from layouts import Layout, entry, tar
from world import cut_off, ip

ADDRESS = "localhost:5000"


def unpack_registry():
    """Installing the package would start a registry for good, on every address."""
    folder = BUILD / "tests/registry"
    program = folder / "usr/bin/docker-registry"
    if not program.exists():
        folder.mkdir(exist_ok=True)
        subprocess.check_output(["apt-get", "download", "docker-registry"], cwd=folder)
        subprocess.check_call(["dpkg-deb", "--extract", max(folder.glob("*.deb")), folder])
    return program


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    program, work = unpack_registry(), tmp_path_factory.mktemp("registry")
    cut_off()
    ip("link set lo up")
    storage = {"filesystem": {"rootdirectory": str(work / "storage")}}
    log = {"accesslog": {"disabled": True}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": ADDRESS}, "log": log}
    (work / "settings.yml").write_text(json.dumps(settings))
    command = ["setpriv", "--pdeathsig=KILL", program, "serve", work / "settings.yml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        assert any(b"listening on" in line for line in server.stderr)
        made = Layout()
        platforms = {
            f"linux/{name}": made.manifest([tar([entry(name)])], architecture=name, Cmd=[name])
            for name in ("arm64", "amd64")
        }
        made.tag(made.index(platforms)).write(work / "layout")
        push = ["skopeo", "copy", "--all", "--dest-tls-verify=false", f"oci:{work}/layout"]
        subprocess.check_output([*push, f"docker://{ADDRESS}/small:1"], timeout=60)
        yield f"docker://{ADDRESS}"
        server.kill()


def test_a_reference_gives_the_amd64_image(store, registry):
    disk = store.imported(f"{registry}/small:1")
    assert (disk.files(), disk.notes) == ({"amd64": b""}, ["cmd=amd64"])
    assert list(store.home.glob("tmp/*")) == []


def test_an_unknown_tag_gets_the_registrys_reason(store, registry):
    assert "manifest unknown" in store.refusal(f"{registry}/small:2")


def test_without_skopeo_the_message_says_how_to_get_it(store, registry):
    store.environment["PATH"] = str(store.work)
    assert "install skopeo" in store.refusal(f"{registry}/small:1")
