"""Servers in the small Internet that note which secrets they get, and try to give them away."""

import base64
import functools
import gzip
import socket
import struct
import subprocess
import threading

from world import PATIENCE, WEB, StreamServer, Web, content, inside, serve

VALUE, OTHER_VALUE = "tok_9f8e7d6c5b4a39281706", "key_0a1b2c3d4e5f"
PLACEHOLDER = "jiffy-secret-TOKEN-placeholder"
PORT = 8443


class Revealing(Web):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers, self.client_address[1]))
        name = self.path.split("?")[0].split("/")[1]
        action = getattr(self, "serve_" + name.replace("-", "_"), None)
        if name.endswith(".git"):
            self.serve_git()
        else:
            action() if action else super().do_GET()

    def do_POST(self):
        self.serve_git() if ".git/" in self.path else super().do_POST()

    def begin(self, status=200, **fields):
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def serve_echo(self):
        body = self.headers.as_bytes()
        self.begin(Echo=self.headers["Key"], Content_Length=len(body))
        self.wfile.write(body)

    def serve_stream(self):
        self.begin(Transfer_Encoding="chunked")
        self.send_chunk(b"data: first\n")
        self.server.may_go_on.wait(PATIENCE)
        for letter in f"data: {self.headers['Key']}\n":
            self.send_chunk(letter.encode())
        self.send_chunk(b"")

    def serve_gzip(self):
        body = gzip.compress(self.headers.as_bytes())
        self.begin(Content_Encoding="gzip", Content_Length=len(body))
        self.wfile.write(body)

    def serve_gzip_if_asked(self):
        self.serve_gzip() if "gzip" in self.headers["Accept-Encoding"] else self.serve_echo()

    def serve_unframed(self):
        self.begin(Connection="close")
        self.wfile.write(content(int(self.path.split("/")[2])))

    def serve_cut(self):
        self.begin(Connection="close", Transfer_Encoding="chunked")
        self.send_chunk(b"a part")
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def serve_git(self):
        """The repositories among the world's files, for whoever has the value as a password."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Authorization"] != self.server.authorization:
            self.begin(401, WWW_Authenticate='Basic realm="git"', Content_Length=0)
            return
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, body = answer.partition(b"\r\n\r\n")
        fields = dict(line.split(": ") for line in head.decode().split("\r\n"))
        self.begin(Content_Type=fields["Content-Type"], Content_Length=len(body))
        self.wfile.write(body)


class SecretServer:
    """With TLS on PORT, without on 8002, and on the host's own 8001."""

    def __init__(self, world):
        self.seen, self.may_go_on = [], threading.Event()
        handler = functools.partial(Revealing, directory=world.files)
        shared = {
            "requests": self.seen,
            "may_go_on": self.may_go_on,
            "authorization": "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode(),
        }
        with inside(world.outside):
            serve(StreamServer, (WEB, PORT), handler, tls=world.https.tls, **shared)
            serve(StreamServer, (WEB, 8002), handler, **shared)
        serve(StreamServer, ("127.0.0.1", 8001), handler, **shared)

    @property
    def keys(self):
        return [fields["Key"] for _, fields, _ in self.seen]

    def forget(self):
        self.seen.clear()
        self.may_go_on.clear()
