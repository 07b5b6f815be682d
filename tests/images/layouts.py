"""Writes container images in each of their forms, from lists of entries."""

import gzip
import hashlib
import io
import json
import lzma
import subprocess
import tarfile
from pathlib import Path

MODIFIED = 1_600_000_000
OCI = "application/vnd.oci.image"
PACKERS = {
    "": bytes,
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": lambda data: subprocess.check_output(["zstd", "-q"], input=data),
}


def entry(name, data=b"", kind=tarfile.REGTYPE, attributes=None, **fields):
    header = tarfile.TarInfo(name)
    header.type, header.size, header.mtime = kind, len(data), MODIFIED
    header.pax_headers = {f"SCHILY.xattr.{key}": value for key, value in (attributes or {}).items()}
    for field, value in fields.items():
        setattr(header, field, value)
    return header, data


def folder(name, mode=0o755, **fields):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target, **fields):
    return entry(name, kind=tarfile.SYMTYPE, linkname=target, mode=0o777, **fields)


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, linkname=target)


def tar(entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for header, data in entries:
            archive.addfile(header, io.BytesIO(data))
    return packed.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def configuration(layers, architecture="amd64", **settings):
    root = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    facts = {"os": "linux", "architecture": architecture, "config": settings, "rootfs": root}
    return json.dumps(facts).encode()


class Layout:
    """An OCI layout. A layer is the bytes of a tar file."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}
        self.listed = []

    def blob(self, kind, data):
        self.files[f"blobs/{digest(data).replace(':', '/')}"] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    def document(self, kind, **members):
        text = json.dumps({"schemaVersion": 2, "mediaType": f"{OCI}.{kind}.v1+json", **members})
        return self.blob(f"{kind}.v1+json", text.encode())

    def manifest(self, layers, packing="gzip", **settings):
        kind = f"layer.v1.tar+{packing}".rstrip("+")
        return self.document(
            "manifest",
            config=self.blob("config.v1+json", configuration(layers, **settings)),
            layers=[self.blob(kind, PACKERS[packing](layer)) for layer in layers],
        )

    def index(self, manifests):
        """Takes a manifest for each platform, such as linux/amd64/v3."""
        fields = ("os", "architecture", "variant")
        listed = [
            {**manifest, "platform": dict(zip(fields, name.split("/"), strict=False))}
            for name, manifest in manifests.items()
        ]
        return self.document("index", manifests=listed)

    def tag(self, descriptor, name="latest"):
        self.listed.append(
            {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}}
        )
        self.files["index.json"] = json.dumps(
            {"schemaVersion": 2, "manifests": self.listed}
        ).encode()
        return self

    def write(self, path):
        for name, data in self.files.items():
            Path(path, name).parent.mkdir(parents=True, exist_ok=True)
            Path(path, name).write_bytes(data)
        return path

    def archive(self):
        return tar(entry(name, data) for name, data in self.files.items())


def layout(layers, **options):
    made = Layout()
    return made.tag(made.manifest(layers, **options))


def old_docker_save(images, **settings):
    """Takes the layers for each tag. As in Docker, a layer that repeats is a link."""
    entries, listed, paths = [], [], {}
    for tag, layers in images.items():
        names = [f"{len(listed)}-{number}/layer.tar" for number in range(len(layers))]
        for name, layer in zip(names, layers, strict=True):
            first = paths.setdefault(layer, name)
            entries.append(entry(name, layer) if first == name else symlink(name, f"../{first}"))
        facts = configuration(layers, **settings)
        entries.append(entry(f"{digest(facts)[7:]}.json", facts))
        listed.append({"Config": entries[-1][0].name, "RepoTags": [tag], "Layers": names})
    return tar([*entries, entry("manifest.json", json.dumps(listed).encode())])


def new_docker_save(layers, index=None):
    made = layout(layers, packing="")
    made.files["index.json"] = index or made.files["index.json"]
    paths = [f"blobs/sha256/{digest(data)[7:]}" for data in (configuration(layers), *layers)]
    listed = [{"Config": paths[0], "RepoTags": ["small:latest"], "Layers": paths[1:]}]
    made.files["manifest.json"] = json.dumps(listed).encode()
    return made.archive()
