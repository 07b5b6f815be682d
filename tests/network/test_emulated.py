"""An emulated host that is online, though only in the tests' own namespaces."""

import socket
import subprocess

import pytest
from attached import BUILD
from world import HOST, PATIENCE

# The real host has a server on port 8000. Each read waits for the test.
SCRIPT = f"""
jiffy run --net --memory 128M --net-log log -- sh -c '
    wget -qO- good.test/hello; wget -qO- {HOST}:8000/hello; wget -qO- 198.19.1.2:8000/hello; true'
jiffy start --memory 128M -p 8000:80 2>&1
jiffy start --memory 128M --net-log log $(seq -f -p%g 81 95) -p 8080:80 --name box
jiffy exec box -- httpd -h /etc
busybox wget -qO- 127.0.0.1:8080/hostname
read -r _; jiffy stop box; echo stopped; read -r _
"""


@pytest.mark.long
def test_sandboxes_reach_out_and_publish_there_and_the_real_host_stays_closed(world, tmp_path):
    command = [BUILD / "prefix/bin/jiffy", "emulate", "--fresh", "--", "sh", "-c", SCRIPT]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "900", *command], cwd=tmp_path, **streams) as host:
        lines = [host.stdout.readline() for _ in range(4)]
        assert lines[0] == "hello\n"
        assert "127.0.0.1:8000: Address already in use" in lines[1]
        assert lines[2:] == ["box\n", "jiffy\n"]
        assert (tmp_path / "log").read_text().count("closed_range") == 2
        assert world.on_host.seen == []

        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((HOST, 8080))
        with socket.create_connection(("127.0.0.1", 8080), PATIENCE) as client:
            client.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
            assert client.makefile("rb").read().endswith(b"\r\n\r\njiffy\n")
        print(file=host.stdin, flush=True)
        assert host.stdout.readline() == "stopped\n"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", 8080))


@pytest.mark.parametrize(("options", "expected"), [([], b"hello\n"), (["--offline"], b"")])
def test_it_is_online_unless_it_is_told_not_to_be(world, tmp_path, options, expected):
    emulate = [BUILD / "prefix/bin/jiffy", "emulate", "--fresh", *options, "--"]
    fetch = ["env", "-i", "/bin/busybox", "wget", "-qO-", "good.test/hello"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    result = subprocess.run([*emulate, *fetch], cwd=tmp_path, timeout=3 * PATIENCE, **streams)
    assert (result.returncode, result.stdout) == (0 if expected else 1, expected)
