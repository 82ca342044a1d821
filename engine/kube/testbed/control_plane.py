"""Starts etcd, the API server, the controllers and the stand-in node."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from api import HOST, NODE, Api
from credentials import write_certificates, write_kubeconfig, write_token
from processes import down, record, wait_for

CONTROLLERS = """deployment replicaset statefulset daemonset job garbage-collector namespace
    serviceaccount disruption persistentvolumeclaim-protection clusterrole-aggregation"""


def up(d: Path) -> None:
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "openssl"):
        if not shutil.which(name):
            sys.exit(f"testbed: {name} is not on PATH")
    if d.exists() and any(d.iterdir()):
        sys.exit(f"testbed: {d} is not empty")
    os.umask(0o077)
    (d / "podfs").mkdir(parents=True)
    write_certificates(d, [HOST])
    held = [socket.create_server((HOST, 0)) for _ in range(3)]
    client, peer, server = (s.getsockname()[1] for s in held)
    token = write_token(d)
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
    write_kubeconfig(d / "kubeconfig", server, token)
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
        record(d, child.pid, name)

    def wait_for_get(path: str) -> None:
        wait_for(d, path, lambda: api.call("GET", path)[0] == 200, children)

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
        wait_for(d, "etcd", lambda: listens(client), children)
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
