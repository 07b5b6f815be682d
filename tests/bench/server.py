"""Times a create and one command through jiffy-serve, for package.py."""

import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import e2b

COMMAND = ["/bin/bash", "-l", "-c", "/bin/true"]  # as the SDK sends it
PROGRAM = Path(sys.executable).with_name("jiffy-serve")
REFILL_SECONDS = 2


class Client:
    def __init__(self, variables):
        os.environ.update(variables)
        port = int(variables["E2B_API_URL"].rpartition(":")[2])
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.key = variables["E2B_API_KEY"]

    def post(self, path, headers, body, ending):
        head = f"POST {path} HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        self.socket.sendall(head.encode() + body)
        answer = b""
        while not answer.endswith(ending):
            piece = self.socket.recv(1 << 16)
            assert piece, answer
            answer += piece
        return answer

    def bare(self):
        """The SDK's two requests, from a client that takes almost no time itself."""
        answer = self.post(
            "/v2/sandboxes", f"X-API-Key: {self.key}\r\n", b'{"templateID": "base"}', b"}"
        )
        made = json.loads(answer.partition(b"\r\n\r\n")[2])
        headers = (
            f"E2b-Sandbox-Id: {made['sandboxID']}\r\nX-Access-Token: {made['envdAccessToken']}\r\n"
        )
        headers += "Content-Type: application/connect+json\r\nConnect-Timeout-Ms: 60000\r\n"
        body = json.dumps({"process": {"cmd": COMMAND[0], "args": COMMAND[1:]}, "stdin": False})
        frame = len(body).to_bytes(5, "big") + body.encode()
        assert b'"exitCode": 0' in self.post(
            "/process.Process/Start", headers, frame, b"\r\n0\r\n\r\n"
        )
        return made["sandboxID"]

    def with_sdk(self):
        sandbox = e2b.Sandbox.create()
        sandbox.commands.run(COMMAND[-1])
        return sandbox.sandbox_id

    def median_ms(self, call, samples):
        times = []
        for _ in range(samples):
            time.sleep(REFILL_SECONDS)
            began = time.perf_counter()
            name = call()
            times.append(time.perf_counter() - began)
            assert e2b.Sandbox.kill(name)
        return statistics.median(times) * 1000


@contextlib.contextmanager
def running(image):
    subprocess.run([PROGRAM, f"--make-base={image}"], check=True, stderr=subprocess.DEVNULL)
    command = [PROGRAM, "--listen=127.0.0.1:0"]
    with (
        open("log", "w") as log,
        subprocess.Popen(command, stdout=log, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            variables = {}
            while "E2B_API_KEY" not in variables:
                line = process.stderr.readline()
                assert line
                variables.update(re.findall(r"^export (\w+)=(.*)", line))
            yield Client(variables)
        finally:
            process.terminate()
