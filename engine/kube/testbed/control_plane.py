"""Starts and stops etcd, the API server, the controllers and the stand-in node."""

import base64
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from api import HOST, NODE, Api

CONTROLLERS = """deployment replicaset statefulset daemonset job garbage-collector namespace
    serviceaccount disruption persistentvolumeclaim-protection clusterrole-aggregation"""


def certificates(d: Path) -> None:
    """One CA, and one key pair for the API server and the stand-in kubelet."""

    def openssl(args: str) -> None:
        subprocess.run(["openssl", *args.split()], cwd=d, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (d / "tls.ext").write_text(f"subjectAltName=IP:{HOST}\nextendedKeyUsage=serverAuth,clientAuth\n")
    openssl(
        f"req -x509 {key} -days 30 -subj /CN=bed-ca -keyout ca.key -out ca.crt"
        " -addext keyUsage=critical,keyCertSign"
    )
    openssl(f"req {key} -subj /CN=bed -keyout tls.key -out tls.csr")
    openssl(
        "x509 -req -in tls.csr -CA ca.crt -CAkey ca.key -set_serial 2 -days 30 -extfile tls.ext -out tls.crt"
    )


def up(d: Path) -> None:
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "openssl"):
        if not shutil.which(name):
            sys.exit(f"testbed: {name} is not on PATH")
    if d.exists() and any(d.iterdir()):
        sys.exit(f"testbed: {d} is not empty")
    os.umask(0o077)
    (d / "podfs").mkdir(parents=True)
    certificates(d)
    held = [socket.create_server((HOST, 0)) for _ in range(3)]
    client, peer, server = (s.getsockname()[1] for s in held)
    token = secrets.token_hex(16)
    (d / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (d / "audit.json").write_text(
        json.dumps(
            {
                "apiVersion": "audit.k8s.io/v1",
                "kind": "Policy",
                "omitStages": ["RequestReceived"],
                "rules": [{"level": "Metadata"}],
            }
        )
    )
    (d / "kubeconfig").write_text(
        json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "bed",
                "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": "admin"}}],
                "users": [{"name": "admin", "user": {"token": token}}],
                "clusters": [
                    {
                        "name": "bed",
                        "cluster": {
                            "server": f"https://{HOST}:{server}",
                            "certificate-authority-data": base64.b64encode(
                                (d / "ca.crt").read_bytes()
                            ).decode(),
                        },
                    }
                ],
            }
        )
    )
    api = Api(d)
    children: dict[str, subprocess.Popen[bytes]] = {}

    def start(name: str, *argv: str) -> None:
        # An almost empty environment keeps out proxy settings and ETCD_* variables.
        with open(d / f"{name}.log", "w") as log:
            children[name] = child = subprocess.Popen(
                argv,
                cwd=d,
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with open(d / "pids", "a") as pids:
            print(child.pid, started_at(child.pid), name, file=pids)

    def wait_for(what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            for name, child in children.items():
                if child.poll() is not None:
                    sys.exit(f"testbed: {name} exited:\n" + (d / f"{name}.log").read_text()[-2000:])
            try:
                if ready():
                    return
            except OSError:
                pass
            time.sleep(0.05)
        sys.exit(f"testbed: timed out waiting for {what}; see the logs in {d}")

    def wait_for_get(path: str) -> None:
        wait_for(path, lambda: api.call("GET", path)[0] == 200)

    try:
        for s in held:
            s.close()
        client_url, peer_url = f"http://{HOST}:{client}", f"http://{HOST}:{peer}"
        start(
            "etcd",
            "etcd",
            "--name=bed",
            "--data-dir=etcd",
            "--logger=zap",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=bed={peer_url}",
            "--heartbeat-interval=10",
            "--election-timeout=100",
            *(["--unsafe-no-fsync"] if os.environ.get("BED_FSYNC") == "0" else []),
        )
        wait_for("etcd", lambda: listens(client))
        start(
            "apiserver",
            "kube-apiserver",
            f"--etcd-servers={client_url}",
            f"--bind-address={HOST}",
            f"--secure-port={server}",
            # Loopback only: no Endpoints for ourselves, no webhook calls, and even
            # Service addresses are loopback ones.
            f"--advertise-address={HOST}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,"
            "TaintNodesByCondition",  # no controller here would lift the not-ready taint
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--allow-privileged",
            f"--service-account-issuer=https://{HOST}:{server}",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--kubelet-certificate-authority=ca.crt",
            "--kubelet-client-certificate=tls.crt",
            "--kubelet-client-key=tls.key",
            # Otherwise a v5 WebSocket exec reaches the kubelet as SPDY, which we do not speak.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
            *(
                ["--audit-policy-file=audit.json", "--audit-log-path=audit.log"]
                if os.environ.get("BED_AUDIT") == "1"
                else []
            ),
        )
        wait_for_get("/readyz")
        start(
            "controllers",
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            f"--bind-address={HOST}",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--controllers=" + ",".join(c + "-controller" for c in CONTROLLERS.split()),
        )
        start("agent", sys.executable, str(Path(__file__).resolve().parent), "agent", str(d))
        wait_for_get(f"/api/v1/nodes/{NODE}")
        wait_for_get("/api/v1/namespaces/default/serviceaccounts/default")
    except BaseException:
        down(d)
        raise
    print(d / "kubeconfig")


def listens(port: int) -> bool:
    with socket.create_connection((HOST, port)):
        return True


def started_at(pid: int | str) -> str | None:
    """A live process's start time, which tells it from a later one with the same pid."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def down(d: Path) -> None:
    if not (d / "pids").exists():
        return
    for line in reversed((d / "pids").read_text().splitlines()):
        pid, start, _ = line.split()
        if started_at(pid) == start:
            try:
                os.kill(int(pid), signal.SIGKILL)  # the data is disposable: no need to drain
            except ProcessLookupError:
                pass
            deadline = time.monotonic() + 10
            while started_at(pid) == start and time.monotonic() < deadline:
                time.sleep(0.01)
    (d / "pids").unlink()
