"""Writes a cluster's certificates, its administrator's token, and kubeconfigs."""

import base64
import json
import secrets
import subprocess
from pathlib import Path

from api import HOST


def write_certificates(d: Path, addresses: list[str]) -> None:
    """One CA, and one key pair that the API server and the kubelet use at these addresses."""

    def openssl(args: str) -> None:
        subprocess.run(["openssl", *args.split()], cwd=d, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ",".join(f"IP:{address}" for address in addresses)
    (d / "tls.ext").write_text(f"subjectAltName={names}\nextendedKeyUsage=serverAuth,clientAuth\n")
    openssl(
        f"req -x509 {key} -days 30 -subj /CN=bed-ca -keyout ca.key -out ca.crt"
        " -addext keyUsage=critical,keyCertSign"
    )
    openssl(f"req {key} -subj /CN=bed -keyout tls.key -out tls.csr")
    openssl(
        "x509 -req -in tls.csr -CA ca.crt -CAkey ca.key -set_serial 2 -days 30 -extfile tls.ext -out tls.crt"
    )


def write_token(d: Path) -> str:
    token = secrets.token_hex(16)
    (d / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    return token


def write_kubeconfig(file: Path, port: int, token: str) -> None:
    """The CA's certificate must be in the same folder."""
    authority = base64.b64encode(file.with_name("ca.crt").read_bytes()).decode()
    cluster = {"server": f"https://{HOST}:{port}", "certificate-authority-data": authority}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "bed",
        "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": "admin"}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "clusters": [{"name": "bed", "cluster": cluster}],
    }
    file.write_text(json.dumps(config))
