"""A small Internet in network namespaces, with no route out of them.

This process moves into a namespace of its own, the "host". A veth pair leads from there to the
"outside", where the servers listen on addresses from the blocks for documentation. Those are public
as far as the policy knows.
"""

import contextlib
import ctypes
import functools
import hashlib
import http.server
import os
import random
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import zipfile
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

HOST, RESOLVER = "198.51.100.1", "198.51.100.2"
WEB, OTHER_RESOLVER = "192.0.2.10", "192.0.2.53"
GATEWAY, GUEST = "198.19.0.1", "198.19.0.2"
ECHO_PORT = 7
PATIENCE = 120

RECORDS = {
    "good.test": [WEB],
    "www.good.test": [WEB],
    "evil.test": [WEB],
    "mixed.test": ["10.1.2.3", WEB],
    "private.test": ["10.1.2.3"],
    "own.test": [HOST],
    "*.boxes.test": ["127.0.0.1"],
}


def call(result):
    assert result == 0, os.strerror(ctypes.get_errno())


def ip(*commands):
    environment = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    subprocess.run(
        ["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, env=environment
    )


def open_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def inside(namespace):
    """The sockets and processes that this thread makes meanwhile belong to that namespace."""
    own = open_namespace()
    call(LIBC.setns(namespace, CLONE_NEWNET))
    try:
        yield
    finally:
        call(LIBC.setns(own, CLONE_NEWNET))
        os.close(own)


def new_namespace():
    own = open_namespace()
    with inside(own):
        call(LIBC.unshare(CLONE_NEWNET))
        made = open_namespace()
    os.close(own)
    return made


def cut_off():
    """From here on, this process has no way to any real network."""
    uid, gid = os.geteuid(), os.getegid()
    if uid != 0:
        call(LIBC.unshare(CLONE_NEWUSER))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    call(LIBC.unshare(CLONE_NEWNS | CLONE_NEWNET))
    subprocess.check_call(["mount", "--make-rprivate", "/"])


@functools.cache
def content(size):
    return random.Random(size).randbytes(size)


def digest(data):
    return hashlib.md5(data).hexdigest()


def encode_query(name, kind=1, labels=None):
    labels = labels or name.encode().split(b".")
    encoded = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack("!6H", 0x1234, 0x100, 1, 0, 0, 0) + encoded + struct.pack("!xHH", kind, 1)


def encode_name(name):
    return encode_query(name)[12:-4]


A, CNAME, MX, TXT, AAAA, SRV = 1, 5, 15, 16, 28, 33
ALIASES = {"alias.test": "www.good.test"}
OTHER_RECORDS = {
    ("good.test", TXT): [b"\x09colour=ok"],
    ("good.test", MX): [b"\0\12\4mail\xc0\x0c"],  # which points to the question's name
    ("_db._tcp.good.test", SRV): [struct.pack("!3H", 1, 2, 7001) + encode_name("www.good.test")],
    ("large.test", TXT): [
        b"\xfa" + bytes([letter]) * 250 for letter in b"abcdefghijklmnopqrstuvwx"
    ],
    ("large.test", A): [bytes([203, 0, 113, number]) for number in range(100)],
}


def encode_record(owner, kind, data):
    return owner + struct.pack("!HHIH", kind, 1, 300, len(data)) + data


def find_records(name, kind):
    """None if there is no such name."""
    owner, records = b"\xc0\x0c", []
    name = "*.boxes.test" if name.endswith(".boxes.test") else name
    if name in ALIASES:
        name = ALIASES[name]
        records.append(encode_record(owner, CNAME, encode_name(name)))
        owner = encode_name(name)
    if name not in RECORDS and not any(name == known for known, _ in OTHER_RECORDS):
        return None
    found = OTHER_RECORDS.get((name, kind), [])
    if kind == A and name in RECORDS:
        found = map(socket.inet_aton, RECORDS[name])
    return records + [encode_record(owner, kind, data) for data in found]


class Resolver(socketserver.BaseRequestHandler):
    """Each answer brings an address that nobody asked for, as real ones do."""

    def handle(self):
        if isinstance(self.request, tuple):
            self.request[1].sendto(self.answer(self.request[0], 512), self.client_address)
            return
        while prefix := self.request.recv(2, socket.MSG_WAITALL):
            query = self.request.recv(int.from_bytes(prefix, "big"), socket.MSG_WAITALL)
            answer = self.answer(query, 65535)
            self.request.sendall(len(answer).to_bytes(2, "big") + answer)

    def answer(self, query, capacity):
        labels, position = [], 12
        while length := query[position]:
            labels.append(query[position + 1 : position + 1 + length].decode())
            position += 1 + length
        name, kind = ".".join(labels), query[position + 2]
        self.server.seen.append((name, kind))
        records, question = find_records(name, kind), query[12 : position + 5]
        flags = 0x8183 if records is None else 0x8180
        rest = b"".join(records or []) + encode_record(b"\4mail\xc0\x0c", A, bytes([10, 9, 9, 9]))
        if 12 + len(question) + len(rest) > capacity:
            return query[:2] + struct.pack("!5H", flags | 0x200, 1, 0, 0, 0) + question
        return query[:2] + struct.pack("!5H", flags, 1, len(records or []), 0, 1) + question + rest


class Web(http.server.SimpleHTTPRequestHandler):
    """Serves /hello, /bytes/N, /stalled/N and the world's files. A POST gets its MD5."""

    protocol_version = "HTTP/1.1"

    def answer(self, body, length=None):
        self.send_response(200)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.seen.append((self.headers["Host"], self.path))
        if self.path == "/hello":
            self.answer(b"hello\n")
        elif self.path.startswith("/bytes/"):
            self.answer(content(int(self.path.split("/")[2])))
        elif self.path.startswith("/stalled/"):  # a line, and N bytes once the test lets it
            rest = content(int(self.path.split("/")[2]))
            self.answer(b"first\n", length=6 + len(rest))
            self.server.may_go_on.wait(10 * PATIENCE)
            self.wfile.write(rest)
        else:
            super().do_GET()

    def parse_request(self):
        self.close_connection = False
        return self.raw_requestline != b"\r\n" and super().parse_request()  # RFC 9112, section 2.2

    def handle_expect_100(self):
        if self.path != "/private" or "Authorization" in self.headers:
            return super().handle_expect_100()
        self.send_response(401)
        self.send_header("Content-Length", "0")
        self.end_headers()
        return False

    def do_POST(self):
        self.server.seen.append((self.headers["Host"], self.path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if size == 0:
                break
        self.answer(digest(body).encode())

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        if isinstance(self.request, tuple):
            self.server.seen.append(self.request[0])
            self.request[1].sendto(self.request[0], self.client_address)
            return
        while data := self.request.recv(1 << 16):
            self.server.seen[:] = self.server.seen or [data]
            self.request.sendall(data)


class StreamServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 512
    tls = None

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):  # a client that was cut off
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, address)


def serve(kind, address, handler, **attributes):
    server = kind(address, handler)
    vars(server).update(seen=[], **attributes)
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    return server


@contextlib.contextmanager
def tap_device(owner=0):
    """Its name. The host is the guest's gateway on it."""
    ip(
        f"tuntap add tap0 mode tap user {owner}",
        f"address add {GATEWAY}/30 dev tap0",
        "link set tap0 up",
    )
    yield "tap0"
    if "tap0" in dict(socket.if_nameindex()).values():
        ip("link delete tap0")


@contextlib.contextmanager
def iperf_server(namespace=None):
    with inside(namespace) if namespace else contextlib.nullcontext():
        server = subprocess.Popen(["iperf3", "--server", "--forceflush"], stdout=subprocess.PIPE)
    with server:
        assert any(b"listening" in line for line in server.stdout)
        threading.Thread(target=server.stdout.read, daemon=True).start()
        try:
            yield
        finally:
            server.kill()


class World:
    def __init__(self, folder):
        cut_off()
        self.folder, self.files = folder, folder / "www"
        self.files.mkdir()
        self.outside = new_namespace()
        ip(
            "link set lo up",
            "link add uplink type veth peer name downlink"
            f" netns /proc/{os.getpid()}/fd/{self.outside}",
            f"address add {HOST}/24 dev uplink",
            "link set uplink up",
            f"route add default via {RESOLVER}",
        )
        self.replace_file("/etc/resolv.conf", f"nameserver {RESOLVER}\nsearch corp.test\n")
        self.replace_file("/etc/hosts", f"127.0.0.1 localhost\n{WEB} other Listed.test # a note\n")

        self.may_go_on = threading.Event()
        web = functools.partial(Web, directory=self.files)
        with inside(self.outside):
            addresses = (
                f"address add {own}/24 dev downlink" for own in (RESOLVER, WEB, OTHER_RESOLVER)
            )
            ip("link set lo up", *addresses, "link set downlink up")
            self.resolver = serve(socketserver.UDPServer, (RESOLVER, 53), Resolver)
            self.tcp_resolver = serve(StreamServer, (RESOLVER, 53), Resolver)
            self.other_resolver = serve(socketserver.UDPServer, (OTHER_RESOLVER, 53), Resolver)
            self.http = serve(StreamServer, (WEB, 80), web, may_go_on=self.may_go_on)
            self.https = serve(StreamServer, (WEB, 443), web, tls=self.make_tls())
            self.echo = serve(StreamServer, (WEB, ECHO_PORT), Echo)
            self.udp_echo = serve(socketserver.UDPServer, (WEB, ECHO_PORT), Echo)
        self.on_host = serve(StreamServer, ("0.0.0.0", 8000), web)

    def replace_file(self, path, text):
        stand_in = self.folder / Path(path).name
        stand_in.write_text(text)
        subprocess.check_call(["mount", "--bind", stand_in, path])

    def make_tls(self):
        self.certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        names = ",".join(f"DNS:{name}" for name in RECORDS)
        subprocess.run(
            [
                *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=good.test", "-days", "2"),
                *("-newkey", "rsa:2048", "-addext", f"subjectAltName={names}"),
                *("-keyout", key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")  # BusyBox knows only old signatures
        context.load_cert_chain(self.certificate, key)
        return context

    def forget(self):
        self.may_go_on.clear()
        for server in vars(self).values():
            if isinstance(server, socketserver.BaseServer):
                server.seen.clear()


WHEEL = {
    "answer.py": "VALUE = 42\n",
    "answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
    "answer-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "answer-1.0.dist-info/RECORD": "",
}


def make_wheel(folder):
    """Of the package "answer", for pip."""
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "answer-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
