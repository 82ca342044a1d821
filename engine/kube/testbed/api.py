"""Speaks to the test bed's API server."""

import http.client
import json
import ssl
import sys
import threading
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HOST, NODE = "127.0.0.1", "bed"
Json = dict[str, Any]


class Api:
    """A minimal admin client, with one kept-alive connection per thread."""

    def __init__(self, d: Path, kubeconfig: str = "kubeconfig") -> None:
        conf = json.loads((d / kubeconfig).read_text())
        self.port = urllib.parse.urlsplit(conf["clusters"][0]["cluster"]["server"]).port
        self.auth = {
            "Authorization": "Bearer " + conf["users"][0]["user"]["token"],
            "User-Agent": "bed-agent",
        }
        self.tls = ssl.create_default_context(cafile=d / "ca.crt")
        self.local = threading.local()

    def connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(HOST, self.port, context=self.tls, timeout=timeout)

    def call(self, method: str, path: str, body: Json | None = None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        for retry in (True, False):  # the server may have closed an idle connection
            conn = self.local.conn = getattr(self.local, "conn", None) or self.connect(30)
            try:
                conn.request(
                    method,
                    path,
                    json.dumps(body).encode() if body else None,
                    {**self.auth, "Content-Type": kind},
                )
                reply = conn.getresponse()
                return reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                conn.close()
                if not retry:
                    raise
        raise AssertionError("the second try returns or raises")

    def get(self, path: str) -> Json:
        """The object or list at this path. It is empty if the server does not give one."""
        status, text = self.call("GET", path)
        found: Json = json.loads(text) if status == 200 else {}
        return found

    def write(self, method: str, path: str, body: Json) -> None:
        status, text = self.call(method, path, body)
        if status >= 400 and status not in (404, 409):  # those two: the object moved on
            print(method, path, status, text.decode(), file=sys.stderr, flush=True)

    def watch(self, resource: str) -> Iterator[Json]:
        """Yield each object as it is now, then on every change. Ends with the server."""
        while True:
            conn = self.connect(None)
            conn.request("GET", f"/api/v1/{resource}?watch=1&resourceVersion=0", headers=self.auth)
            for line in conn.getresponse():
                event = json.loads(line)
                if event.get("type") in ("ADDED", "MODIFIED"):
                    yield event["object"]
            conn.close()
            time.sleep(0.2)
