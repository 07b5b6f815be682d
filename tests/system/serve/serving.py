"""Starts jiffy serve, and speaks to it without an SDK."""

import http.client
import json
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE, wait_until

KEY, OTHER_KEY = "e2b_" + "a1" * 20, "e2b_" + "b2" * 20


def frame(message, flag=0):
    body = json.dumps(message).encode()
    return bytes([flag]) + len(body).to_bytes(4, "big") + body


def unframe(data):
    messages = []
    while data:
        end = 5 + int.from_bytes(data[1:5], "big")
        messages.append(json.loads(data[5:end]))
        data = data[end:]
    return messages


class Server:
    """It has two tenants, and keeps its port over a restart."""

    def __init__(self, jiffy, *flags):
        self.jiffy, self.flags, self.port = jiffy, flags, 0
        self.folder = Path(tempfile.mkdtemp(dir=jiffy.home))
        (self.folder / "keys").write_text(f"\ufeff# who\r\nfirst {KEY}\r\n\r\nsecond\t{OTHER_KEY}")
        self.start()

    def start(self):
        places = f"--state={self.folder}/state", f"--keys={self.folder}/keys"
        command = [self.jiffy.prefix / "bin/jiffy", "serve", f"--listen=127.0.0.1:{self.port}"]
        said = self.folder / "said"
        with (self.folder / "log").open("a") as log, said.open("w") as errors:
            self.process = subprocess.Popen(
                [*command, *places, *self.flags],
                stdout=log,
                stderr=errors,
                env=self.jiffy.environment,
            )
        wait_until(lambda: "E2B_API_KEY" in said.read_text() or self.process.poll() is not None)
        lines = [line.split(" ", 1) for line in said.read_text().splitlines()]
        self.variables = dict(rest.split("=") for word, rest in lines if word == "export")
        assert self.variables, lines
        self.port = int(next(iter(self.variables.values())).rpartition(":")[2])
        self.variables["E2B_API_KEY"] = KEY

    @property
    def log(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]

    def connect(self):
        return http.client.HTTPConnection(
            "127.0.0.1", self.port, 5 * PATIENCE
        )  # it may be 50th in line

    def send(self, method, path, body=None, headers=None):
        """Returns the status and the bytes."""
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def api(self, method, path, body=None, key=KEY):
        status, data = self.send(method, path, body and json.dumps(body), {"X-API-Key": key})
        return status, json.loads(data or "null")

    def create(self, key=KEY, **fields):
        status, made = self.api(
            "POST", "/v2/sandboxes", {"templateID": "base", "timeout": 900} | fields, key
        )
        assert status == 201, made
        return made

    def kill(self, made, key=KEY):
        assert self.api("DELETE", f"/sandboxes/{made['sandboxID']}", key=key)[0] == 204

    @staticmethod
    def into(made, content_type="application/connect+json"):
        return {
            "E2b-Sandbox-Id": made["sandboxID"],
            "X-Access-Token": made["envdAccessToken"],
            "Content-Type": content_type,
        }

    def run(self, made, line):
        """The messages of a command."""
        body = frame({"process": {"cmd": "/bin/sh", "args": ["-c", line]}, "stdin": False})
        return unframe(self.send("POST", "/process.Process/Start", body, self.into(made))[1])

    def succeeds(self, made, line):
        *_, ending, last = self.run(made, line)
        assert last == {}
        return ending["event"]["end"]["exitCode"] == 0

    def close(self):
        self.process.terminate()
        self.process.wait()
        faults = [line["message"] for line in self.log if line.get("level") == "error"]
        assert not [fault for fault in faults if "Traceback" in fault], "\n".join(faults)
