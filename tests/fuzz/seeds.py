"""Well-formed inputs for the fuzzers that read a format. The others start from nothing."""

import base64
import io
import json
import lzma
import struct
import tarfile

MIB = 1 << 20
FILE, FOLDER, SYMLINK, HARD_LINK, END = 1, 2, 3, 4, 5
GUEST, GATEWAY, SERVER = bytes([198, 19, 0, 2]), bytes([198, 19, 0, 1]), bytes([192, 0, 2, 1])


def kernels():
    header = struct.pack(
        "<4sB11xHHIQQQIHHH6x", b"\x7fELF", 2, 2, 62, 1, MIB, 64, 0, 0, 64, 56, 2
    )  # fmt: skip
    load = struct.pack("<IIQQQQQQ", 1, 0, 0, 0, MIB, 64, 4096, 0)
    notes = struct.pack("<IIQQQQQQ", 4, 0, 176, 0, 0, 20, 20, 0)
    yield b"\0\1" + header + load + notes + struct.pack("<III4sI", 4, 4, 18, b"Xen", MIB)

    image = bytearray(1040)
    struct.pack_into("<B2xI", image, 0x1F1, 1, 1)
    struct.pack_into("<4sH9xB", image, 0x202, b"HdrS", 0x20F, 1)
    struct.pack_into("<I", image, 0x22C, 0x7FFFFFFF)
    struct.pack_into("<QI", image, 0x258, MIB, 4096)
    yield b"\1\2" + image


def manifests():
    header = struct.pack("<48x10I", 64, 8, 2, 1, 1, 40, 4, 1, 2, 2)
    layers = struct.pack("<4Q", 7, 12, 8, 2).ljust(256, b"\0")
    extents = [(0, 10, 0, 0, 1), (20, 2, 0, 1, 0), (3, 2, 10, 0, 0)]
    lists = b"".join(struct.pack("<IIIHH", *extent) for extent in extents)
    run, state = struct.pack("<3I", 0, 4, 1), struct.pack("<10I", 1, *range(9))
    yield b"\0" + header + layers + lists + run + state + b"a=b\0"


def control_messages():
    start = struct.pack("<3I4xQ", 0, 0, 1, 64 * MIB)
    yield b"\0" + b"\1\0" + bytes(56) + start
    for outcome in range(12):
        yield b"\1\2" + bytes(3) + struct.pack("<Ii56x", outcome, 12) + b"Kernel panic - no\r\n"
    pages = b"\0\0\1\0\2\1\1" + b"\0\0\x09\0\1\1" + b"\1\0\0\0\1\1"
    yield b"\2" + pages + b"\2\0\0\0\x10" + b"\6\0\0\0\0"
    yield b"\3\1" + b"\3\0\1\0\x50" + b"\4\0\1\0\2" + b"\6\0\0\0\0"


def frame(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload


def entry(kind, name=b"", contents=b""):
    fields = struct.pack("<QqIIIHBB", len(contents), 1, 0, 0, 0, 0o4755, kind, len(name))
    return fields + name + contents


def agent_frames():
    output = frame(67, b"out" * 30) + frame(69, struct.pack("<I", 5)) + frame(68, b"err")
    for call in range(0, 10, 2):
        yield bytes([call]) + frame(66, bytes(4)) + output + frame(70, bytes(12))
    yield b"\0" + frame(65, struct.pack("<I", 2) + b"missing \xe2\x80\xae\x1b")
    yield b"\5" + entry(FILE, b"b") + entry(FOLDER, b"a")
    yield b"\7" + entry(SYMLINK)


def trees():
    inner = entry(FOLDER, b"d") + entry(FILE, b"f", b"text") + entry(END)
    links = entry(SYMLINK, b"s", b"b") + entry(HARD_LINK, b"h", b"d/f")
    for choice in range(4):
        yield bytes([choice]) + entry(FOLDER) + inner + links + entry(END)
    yield b"\0" + entry(FILE, b"", b"text")
    for through in (entry(FOLDER, b"s") + entry(END), entry(HARD_LINK, b"h", b"s/bait")):
        yield b"\0" + entry(FOLDER) + entry(SYMLINK, b"s", b"b") + through + entry(END)


def packet(protocol, payload):
    ip = struct.pack("!BxH4xxB2x4s4s", 0x45, 20 + len(payload), protocol, GUEST, SERVER)
    return b"\0" + bytes(24) + b"\x08\x00" + ip + payload


def sized(width, payload):
    return len(payload).to_bytes(width, "big") + payload


def egress():
    yield packet(6, struct.pack("!HHIIBB6x", 999, 443, 1, 0, 0x60, 2) + b"\2\4\5\xb4data")
    yield packet(17, struct.pack("!HHHH", 999, 53, 12, 0) + b"data")
    yield packet(1, b"\x08" + bytes(7))
    yield b"\0" + bytes(24) + b"\x08\x06" + struct.pack("!6xH16x4s", 1, GATEWAY)
    yield b"\1" + struct.pack("!4xH6x", 1) + b"\1a\3sub\4test\0\0\1\0\1"

    names = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, b"ok.test")))
    hello = b"\3\3" + bytes(32) + b"\0" + sized(2, b"\x13\1") + b"\1\0" + sized(2, names)
    yield b"\2\x16\3\1" + sized(2, b"\1" + sized(3, hello))
    head = b"POST / HTTP/1.1\r\nHost: ok.test:80\r\n"
    yield b"\2" + head + b"\r\nGET / HTTP/1.0\r\n\r\n"  # named, and then nameless
    yield b"\2" + (head + b"Content-Length: 2\r\n\r\nhi") * 2
    yield b"\2" + head + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n"
    yield b"\2" + head + b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\nframes"
    yield b"\2SSH-2.0\r\n"
    for rule in (b"*.Ok.test.:443", b"192.0.2.0/24:80", b"https://ok.test/path", b"*"):
        yield b"\3" + rule


def exports():
    notes, state = b"volume=1:v:/v:ro\0image=a\0", b"machine\0"
    counts = struct.pack("<10I", 64, 8, 1, 1, 1, len(state), len(notes), 1, 2, 1)
    lists = struct.pack("<IIIHHIIIHH3I", 3, 1, 0, 0, 0, 5, 1, 1, 0, 0, 3, 1, 1)
    body = bytes(16) + counts + struct.pack("<2Q", 7, 2).ljust(256, b"\0") + lists + state + notes
    body += bytes(-len(body) % 32)
    manifest = b"JIFFYMAN" + struct.pack("<3Q", 1, 32 + len(body), 0) + body
    contents = b"JIFFYEXP" + struct.pack("<2I", 1, len(manifest)) + manifest
    yield b"\1" + contents
    raw_block = (len(contents) << 3 | 1).to_bytes(3, "little") + contents  # RFC 8878
    yield b"\0\x28\xb5\x2f\xfd\0\x50" + raw_block

    records = struct.pack("<3I", 2, 0, len(state)) + state + struct.pack("<6I", 3, 2, 4, 4, 3, 1)
    records += struct.pack("<3I", 5, 0, len(notes)) + notes + struct.pack("<3I", 6, 0, 0)
    yield b"\2" + struct.pack("<Q4I", 1, 64, 8, 1, 2) + records


def tar(files):
    """Each value is a file's contents, or the fields of another kind of entry."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as writer:
        for name, value in files.items():
            info, contents = tarfile.TarInfo(name), value if isinstance(value, bytes) else b""
            info.size = len(contents)
            for field in () if isinstance(value, bytes) else value.items():
                setattr(info, *field)
            writer.addfile(info, io.BytesIO(contents))
        size = writer.offset + 2 * tarfile.BLOCKSIZE
    return archive.getvalue()[:size]


def archives():
    root = tar(
        {
            "d": {"type": tarfile.DIRTYPE, "pax_headers": {"SCHILY.xattr.user.a": "b"}},
            "d/f": b"text",
            "bin": {"type": tarfile.SYMTYPE, "linkname": "d"},
            "bin/sh": {"type": tarfile.LNKTYPE, "linkname": "d/f"},
            "null": {"type": tarfile.CHRTYPE, "devmajor": 1},
        }
    )
    yield root
    yield lzma.compress(root, preset=0)

    def blob(digit, contents):
        files[f"blobs/sha256/{digit * 64}"] = contents
        return {"digest": f"sha256:{digit * 64}", "size": len(contents)}

    files = {"oci-layout": b"{}"}
    layers = [blob("1", tar({"d/f": b""})), blob("2", tar({"d/.wh.f": b"", ".wh..wh..opq": b""}))]
    settings = {"Env": ["A=b"], "Cmd": ["sh"], "User": "1"}
    digests = {"diff_ids": [layer["digest"] for layer in layers]}
    config = blob("3", json.dumps({"config": settings, "rootfs": digests}).encode())
    manifest = blob("4", json.dumps({"config": config, "layers": layers}).encode())
    yield tar(files | {"index.json": json.dumps({"manifests": [manifest]}).encode()})
    paths = list(files)
    saved = [{"Config": paths[3], "Layers": paths[1:3], "RepoTags": ["a:1"]}]
    yield tar(files | {"manifest.json": json.dumps(saved).encode()})


def untrusted():
    yield b"\0" + struct.pack("<3I", 0x4A414901, 0, 12) + b"start"
    for part in (b"index.json", b"blobs/sha256/ab"):
        yield b"\1" + struct.pack("<3I", 3, 5, 0) + part
    yield b"\2env=A=b\0volume=1:v:/v:ro\0kernel=/k\0"
    yield b"\3" + b"1f:name:/path/:rw"
    yield b"\4" + bytes(1024) + struct.pack("<4xI48xH", 100, 0xEF53)
    yield b"\5\0" + ((1 << 20) - 2052).to_bytes(3, "little") + b"{}\n{}\n{}\n"
    yield b"\2share=0:3:/work\0share_source=0:0:/home\0"
    yield b"\6" + b"0:3:/work"
    yield b"\7" + b"Aa/b\0Dc\0"


def conversations():
    def pieces(side, text):
        parts = (text[start : start + 40] for start in range(0, len(text), 40))
        return b"".join(bytes([2 * len(part) + side]) + part for part in parts)

    head = (
        b"Host: good.test\r\nKey: jiffy-secret-TOKEN-placeholder jiffy-secret-OTHER-placeholder\r\n"
    )
    basic = b"Authorization: Basic " + base64.b64encode(b"me:jiffy-secret-TOKEN-placeholder")
    chunks = b"Transfer-Encoding: chunked\r\n\r\n8\r\nthe-real\r\n6\r\n-value\r\n0\r\n\r\n"
    requests = [
        b"GET / HTTP/1.1\r\n" + head + basic + b"\r\n\r\n",
        b"PUT /a?b HTTP/1.1\r\n" + head + chunks,
    ]
    for response in (
        chunks,
        b"Echo: the-real-value\r\nContent-Length: 2\r\n\r\nok",
        b"\r\nthe-real-value",
    ):
        yield b"".join(
            pieces(0, request) + pieces(1, b"HTTP/1.1 200 OK\r\n" + response)
            for request in requests
        )


def folder_requests():
    """As make_request in fuzz_folders.c reads them, with each name as its index there."""
    a, b, git, config, lock = 0, 1, 5, 7, 8

    def request(operation, path, other=(), flags=0, mode=5, handle=0, data=None):
        fields = [operation, flags, mode, handle, 0, 2, len(path), *path, len(other), *other]
        return bytes(fields) + (b"" if data is None else bytes([len(data)]) + data)

    made = request(21, [a], mode=1) + request(21, [a, git], mode=1)
    written = request(16, [a, git, lock], flags=7) + request(18, [], handle=1, data=b"[core]\n")
    moved = request(24, [a, git, config], [a, git, lock]) + request(17, [], handle=1)
    linked = request(22, [b], [a]) + request(23, [a, b], [b]) + request(19, [b], flags=7)
    yield b"\2" + made + written + moved + linked + request(6, [a]) + request(25, [b])
    yield b"\1" + request(7, [git, config]) + made
    yield b'\0[remote "origin"]\n\turl = https://a/b\n[core]\n\tbare = false\n'


SEEDS = {
    "export": list(exports()),
    "folders": list(folder_requests()),
    "import": list(archives()),
    "proxy": list(conversations()),
    "untrusted": list(untrusted()),
    "loader": list(kernels()),
    "snapshot": list(manifests()),
    "control": list(control_messages()),
    "agent": list(agent_frames()),
    "tar": [b"\1" + tree[1:] for tree in trees()]
    + [b"\0" + tar({"a/b/c": b"x", "a/d": b"", "../e": b""})],
    "tree": list(trees()),
    "egress": [seed + end for seed in egress() for end in (b"\0\0\0", b"\1\1\1", b"\1\0\0")],
}
