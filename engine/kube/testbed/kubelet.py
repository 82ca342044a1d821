"""The stand-in node's answer to pods/exec."""

import base64
import hashlib
import http.server
import io
import json
import struct
import tarfile
import urllib.parse
from pathlib import Path


def imitate(root: Path, argv: list[str]) -> tuple[int, bytes, bytes]:
    """(exit code, stdout, stderr) of a file-reading command. Nothing is executed."""
    if argv[:-1] not in (["cat"], ["stat", "-c", "%s"], ["tar", "cf", "-"]):
        return 127, b"", f"bed: cannot imitate {argv}\n".encode()
    name = argv[-1].lstrip("/")
    file = (root / name).resolve()
    if not (file.is_relative_to(root) and file.is_file()):
        return 1, b"", f"{argv[0]}: {argv[-1]}: No such file or directory\n".encode()
    if argv[0] == "tar":
        with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
            tar.add(file, name)
        return 0, out.getvalue(), b""
    return 0, file.read_bytes() if argv[0] == "cat" else b"%d\n" % file.stat().st_size, b""


class Kubelet(http.server.BaseHTTPRequestHandler):
    """GET /exec/NAMESPACE/POD/CONTAINER over WebSocket (v4 or v5.channel.k8s.io)."""

    protocol_version, timeout = "HTTP/1.1", 30
    root: Path

    def do_GET(self) -> None:
        url = urllib.parse.urlsplit(self.path)
        offered = ",".join(self.headers.get_all("Sec-WebSocket-Protocol", []))
        protocol = next((p for p in ("v5.channel.k8s.io", "v4.channel.k8s.io") if p in offered), None)
        if not (url.path.startswith("/exec/") and protocol):
            return self.send_error(404, "only exec over WebSocket is served")
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
        self.send_response(101)
        for header in {
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Protocol": protocol,
            "Sec-WebSocket-Accept": base64.b64encode(hashlib.sha1(key.encode()).digest()).decode(),
        }.items():
            self.send_header(*header)
        self.end_headers()
        query = urllib.parse.parse_qs(url.query)
        code, out, err = imitate(self.root, query.get("command", []))
        status = (
            {"metadata": {}, "status": "Success"}
            if code == 0
            else {
                "metadata": {},
                "status": "Failure",
                "reason": "NonZeroExitCode",
                "message": f"command terminated with non-zero exit code: {code}",
                "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
            }
        )
        # Each binary frame starts with its channel: 1 stdout, 2 stderr, 3 the final status.
        for channel, data in (
            (1, out if "output" in query else b""),
            (2, err if "error" in query else b""),
            (3, json.dumps(status).encode()),
        ):
            for i in range(0, len(data), 32768):
                frame = bytes([channel]) + data[i : i + 32768]
                size = bytes([len(frame)]) if len(frame) < 126 else struct.pack(">BH", 126, len(frame))
                self.wfile.write(b"\x82" + size + frame)
        self.wfile.write(b"\x88\x02\x03\xe8")  # close frame, code 1000
        self.close_connection = True
        try:
            self.rfile.read(1)  # wait for the peer's close, so that no reset cuts our data short
        except OSError:
            pass
