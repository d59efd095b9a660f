"""Ollama's registry on loopback, with the mock hub's storage and its faults."""

import base64
import hashlib
import json
import tempfile
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from e2e.mock_hub import MockHub
from harness import run

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


def is_signed_by(key, url, authorization):
    """As OpenSSL's program sees it. `key` is a line of OpenSSH's."""
    blob, signature = authorization.split(":")
    with tempfile.TemporaryDirectory() as name:
        public, signed, text = (Path(name) / file for file in ["public", "signed", "text"])
        public.write_bytes(bytes.fromhex("302a300506032b6570032100") + base64.b64decode(blob)[-32:])
        signed.write_bytes(base64.b64decode(signature))
        text.write_bytes(f"GET,{url},".encode() + base64.b64encode(hashlib.sha256().hexdigest().encode()))
        flags = ["-pubin", "-keyform", "DER", "-inkey", public, "-rawin", "-in", text, "-sigfile", signed]
        return blob == key.split()[1] and run("openssl", "pkeyutl", "-verify", *flags, check=False).returncode == 0


class MockRegistry(MockHub):
    def __init__(self):
        super().__init__()
        self.manifests = {}
        self.is_open = threading.Event()  # while it is clear, transfers other than the faulty ones wait
        self.is_open.set()
        self.account = None  # the public key without which nothing is answered
        self.realm = self.url() + "/v2/token"
        self.redirects_uploads = True
        self.parts = []  # of the upload under way

    def entry_for(self, media_type, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = "sha256:" + hashlib.sha256(content).hexdigest()
        self.files[digest] = content
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def publish(self, name, config=None, **layers):
        """Gives the model's id."""
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.entry_for("application/vnd.docker.container.image.v1+json", config or {"os": "linux"}),
            "layers": [self.entry_for(f"application/vnd.ollama.image.{kind}", each) for kind, each in layers.items()],
        }
        text = json.dumps(manifest).encode()
        self.manifests["/v2/library/{}/manifests/{}".format(*name.split(":"))] = text
        return hashlib.sha256(text).hexdigest()

    def answer(self, role, request):
        url, token = urlsplit(request.path), request.headers["Authorization"]
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        if url.path == "/v2/token":
            assert parse_qs(url.query)["scope"] == ["repository:a/b:pull", "repository:a/b:push"]
            is_known = is_signed_by(self.account, self.url() + request.path, token)
            return (200, {}, b'{"token": "granted"}') if is_known else (401, {}, b"")
        if role == "hub" and self.account and token != "Bearer granted":
            scope = "repository:a/b:pull repository:a/b:push"
            return 401, {"WWW-Authenticate": f'Bearer realm="{self.realm}",service="mock",scope="{scope}"'}, b""
        return super().answer(role, request) if request.command == "GET" else self.take_upload(role, request, url, body)

    def take_upload(self, role, request, url, body):
        onward = {"Docker-Upload-Location": "/v2/upload?state=1"}
        if request.command == "HEAD":
            return 200 if url.path.rsplit("/")[-1] in self.files else 404, {}, b""
        if request.command == "POST":
            self.parts = []
            return 202, {"Location": self.url() + "/v2/upload"}, b""
        if request.command == "PATCH":
            first = sum(map(len, self.parts))
            assert request.headers["Content-Range"] == f"{first}-{first + len(body) - 1}"
            if self.redirects_uploads:
                return 307, onward | {"Location": self.url("storage") + "/part"}, b""
        if request.command == "PATCH" or role == "storage":
            self.parts.append(body)
            return 202, onward, b""
        if "/manifests/" in url.path:
            assert request.headers["Content-Type"] == MANIFEST_TYPE
            self.manifests[url.path] = body
            return 201, {}, b""
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        of_parts = hashlib.md5(b"".join(hashlib.md5(part).digest() for part in self.parts)).hexdigest()
        digest = self.entry_for("", b"".join(self.parts))["digest"]
        assert query == {"state": "1", "digest": digest, "etag": f"{of_parts}-{len(self.parts)}"}
        return 201, {}, b""

    def hub(self, url, headers):
        if not url.path.startswith("/v2/") or self.statuses:
            return super().hub(url, headers)
        if "/blobs/" in url.path:
            return 307, {"Location": f"{self.url('storage')}/{url.path.rsplit('/')[-1]}"}, b""
        if url.path in self.manifests and headers["Accept"] == MANIFEST_TYPE:
            return 200, {}, self.manifests[url.path]
        return 404, {}, b'{"errors":[{"code":"MANIFEST_UNKNOWN"}]}'

    def storage(self, url, headers):
        if not self.faults:
            self.is_open.wait()
        return super().storage(url, headers)

    def stop(self):
        self.is_open.set()
        super().stop()
