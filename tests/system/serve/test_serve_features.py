"""Templates, ports, network rules, time-outs, contexts and TLS, through E2B's SDK for Python."""

import importlib
import socket
import subprocess
import sys

import pytest
from harness import PATIENCE, succeeded, wait_until

pytestmark = [pytest.mark.long, pytest.mark.time_limit(900)]

# Answers a request with its own body, and a WebSocket's short message likewise.
ECHO = r"""
import base64, hashlib, http.server

class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()
        self.wfile.write(self.path.encode() + body)
        self.close_connection = True

    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.send_header("Sec-WebSocket-Accept", accept.decode())
        self.end_headers()
        kind, size, *mask = self.rfile.read(6)
        data = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size & 127)))
        self.wfile.write(bytes([kind, len(data)]) + data + b"\x88\x02\x0f\xa1")
        self.close_connection = True

server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Echo)
open("/tmp/ready", "w")
server.serve_forever()
"""


@pytest.fixture(scope="module")
def recipe(e2b, tmp_path_factory):
    context = tmp_path_factory.mktemp("context")
    (context / "app").mkdir()
    (context / "app/echo.py").write_text(ECHO)

    def make(last="true"):
        return (
            e2b.Template(file_context_path=context)
            .from_base_image()
            .set_workdir("/srv/site")
            .copy("app", "app")
            .set_envs({"WORD": "built", "PATH": "/srv:$PATH"})
            .run_cmd('echo "$WORD by $(id -un)" >note')
            .run_cmd(last, user="root")
            .set_start_cmd("python3 app/echo.py", "test -e /tmp/ready")
        )

    e2b.Template.build(make(), "echo", cpu_count=1, memory_mb=256)
    return make


def test_a_template_is_built_cached_and_kept_when_a_rebuild_fails(e2b, recipe):
    said = []
    with pytest.raises(e2b.BuildException, match="status 7"):
        e2b.Template.build(
            recipe("echo no; exit 7"), "echo", cpu_count=1, memory_mb=256, on_build_logs=said.append
        )
    lines = [entry.message for entry in said]
    assert sum(line.startswith("cached") for line in lines) == 3 and "[stdout] no" in lines
    assert e2b.Template.exists("echo") and not e2b.Template.exists("absent")
    with e2b.Sandbox.create("echo") as box:
        assert (
            box.commands.run("cat note; stat -c %U app/echo.py").stdout == "built by user\nuser\n"
        )
    for reference in "userland", "localhost:5000/image":
        with pytest.raises(e2b.BuildException, match="--registry"):
            e2b.Template.build(e2b.Template().from_image(reference), "other")


def test_a_port_takes_requests_and_websockets_and_wakes_its_sandbox(e2b, server, recipe):
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.client import connect

    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with e2b.Sandbox.create("echo", lifecycle=lifecycle) as box:
        host, data = box.get_host(8000), bytes(range(256)) * 4096
        assert server.send("POST", "/a%20b?c", data, {"Host": host}) == (201, b"/a%20b?c" + data)
        status, refusal = server.send("GET", "/", None, {"Host": box.get_host(8001)})
        assert status == 502 and b"port is not open" in refusal

        box.set_timeout(0)
        wait_until(lambda: box.get_info().state == e2b.SandboxState.PAUSED)
        plain = socket.create_connection(("127.0.0.1", server.port))
        with connect(f"ws://{host}/", sock=plain, open_timeout=PATIENCE) as websocket:
            websocket.send("é")
            assert websocket.recv(PATIENCE) == "é"
            with pytest.raises(ConnectionClosed, match="4001"):
                websocket.recv(PATIENCE)

    with e2b.Sandbox.create("echo", network={"allow_public_traffic": False}) as box:
        headers = {"Host": box.get_host(8000)}
        assert server.send("POST", "/", b"", headers)[0] == 403
        headers["E2B-Traffic-Access-Token"] = box.traffic_access_token
        assert server.send("POST", "/", b"", headers)[0] == 201


def test_network_rules_stay_within_the_operators(e2b, world):
    def reached(box):
        script = (
            "for h in good www.good evil; do getent hosts $h.test >/dev/null && echo $h; done; :"
        )
        return box.commands.run(script).stdout.split()

    with e2b.Sandbox.create() as box:
        assert reached(box) == ["good", "www.good"]
        box.update_network({"deny_out": [e2b.ALL_TRAFFIC], "allow_out": ["www.good.test"]})
        assert reached(box) == ["www.good"]
        with pytest.raises(e2b.SandboxException, match="operator does not let"):
            box.update_network({"deny_out": [e2b.ALL_TRAFFIC], "allow_out": ["evil.test"]})
    with e2b.Sandbox.create(allow_internet_access=False) as box:
        assert reached(box) == []


def test_a_time_out_ends_it_under_its_command(e2b):
    box = e2b.Sandbox.create()
    command = box.commands.run("sleep 999", background=True, timeout=0)
    box.set_timeout(1)
    with pytest.raises(e2b.SandboxException, match="end of life"):
        command.wait()
    with pytest.raises(e2b.SandboxNotFoundException):
        box.get_info()


def test_contexts_are_apart_and_can_be_restarted(e2b):
    with importlib.import_module("e2b_code_interpreter").Sandbox.create(timeout=900) as box:
        context = box.create_code_context(cwd="/tmp")
        assert box.run_code("import os; os.getcwd()", context=context).text == "/tmp"
        assert box.run_code("os").error.name == "NameError"
        box.restart_code_context(context)
        assert box.run_code("os", context=context).error.name == "NameError"
        box.remove_code_context(context)
        assert [each.id for each in box.list_code_contexts()] == ["python", "bash"]


def test_with_tls_one_variable_routes_by_host_name(operator, start_server, folder):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=boxes"
    extensions = "-addext subjectAltName=DNS:*.boxes.test -addext basicConstraints=CA:FALSE"
    subprocess.check_call(f"{request} {extensions} -keyout key -out cert".split(), cwd=folder)
    flags = f"--certificate={folder}/cert", f"--certificate-key={folder}/key"
    server = start_server("--domain=boxes.test", "--warm=0", *flags)
    assert set(server.variables) == {"E2B_DOMAIN", "E2B_API_KEY"}
    client = """
from e2b_code_interpreter import Sandbox
with Sandbox.create() as box:
    print(box.commands.run("echo secure").stdout, box.run_code("6 * 7").text)"""
    environment = {
        "PATH": operator.environment["PATH"],
        "SSL_CERT_FILE": f"{folder}/cert",
        **server.variables,
    }
    ran = subprocess.run(
        [sys.executable, "-c", client], capture_output=True, cwd=folder, env=environment
    )
    assert succeeded(ran) == "secure\n 42\n"
