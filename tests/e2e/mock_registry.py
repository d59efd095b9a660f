"""Ollama's registry on loopback, with the mock hub's storage and its faults."""

import hashlib
import json
import threading

from e2e.mock_hub import MockHub

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


class MockRegistry(MockHub):
    def __init__(self):
        super().__init__()
        self.manifests = {}
        self.is_open = threading.Event()  # while it is clear, transfers other than the faulty ones wait
        self.is_open.set()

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
