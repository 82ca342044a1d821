"""Process 1 of the real node's namespaces, which runs the cluster's programs. They end when it does."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from api import Api
from processes import Children, wait_for

from real import dns, relay, volumes
from real.settings import API_IP, API_PORT, NODE_IP, NODE_NAME, SERVICE_RANGE

ETCD = ["--data-dir=etcd", "--heartbeat-interval=10", "--election-timeout=100", "--unsafe-no-fsync"]
API_SERVER = [
    "--etcd-servers=http://127.0.0.1:2379",
    f"--secure-port={API_PORT}",
    f"--advertise-address={NODE_IP}",
    f"--service-cluster-ip-range={SERVICE_RANGE}",
    "--enable-aggregator-routing",  # without kube-proxy, webhooks must be called at their pods' addresses
    "--allow-privileged",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    f"--service-account-issuer=https://{API_IP}",
    "--service-account-key-file=tls.crt",
    "--service-account-signing-key-file=tls.key",
    "--kubelet-preferred-address-types=InternalIP",
    "--kubelet-client-certificate=tls.crt",
    "--kubelet-client-key=tls.key",
]
SCHEDULER = ["--kubeconfig=kubeconfig-inside", "--secure-port=0", "--leader-elect=false"]
CONTROLLERS = [*SCHEDULER, "--root-ca-file=ca.crt", "--kube-api-qps=500", "--kube-api-burst=1000"]
KUBELET = ["--kubeconfig=kubeconfig-inside", "--config=kubelet.json", f"--node-ip={NODE_IP}"]


def run(d: Path, listener: int) -> None:
    children: Children = {}

    def start(name: str, flags: list[str]) -> None:
        with open(d / f"{name}.log", "w") as log:
            children[name] = subprocess.Popen(
                [name, *flags], cwd=d, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    mount_own_folders(d)
    set_up_network()
    threading.Thread(target=relay.serve, args=(socket.socket(fileno=listener),), daemon=True).start()

    api = Api(d, "kubeconfig-inside")
    start("etcd", ETCD)
    start("containerd", ["--config=containerd.toml"])
    start("kube-apiserver", API_SERVER)
    wait_for(d, "the API server", lambda: api.call("GET", "/readyz")[0] == 200, children)
    start("kube-controller-manager", CONTROLLERS)
    start("kube-scheduler", SCHEDULER)
    start("kubelet", KUBELET)
    threading.Thread(target=dns.serve, args=(api,), daemon=True).start()
    threading.Thread(target=volumes.provision, args=(api, d / "volumes"), daemon=True).start()
    reap_until_one_ends(d, children)


def mount_own_folders(d: Path) -> None:
    """Kubelet and containerd write to fixed places, which must not be the machine's."""
    for place in ("run", "var/log", "var/lib"):
        own = d / "mounts" / place
        own.mkdir(parents=True)
        subprocess.run(["mount", "--bind", own, f"/{place}"], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)


def set_up_network() -> None:
    socket.sethostname(NODE_NAME)
    subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
    for address in (NODE_IP, API_IP):
        subprocess.run(["busybox", "ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)


def reap_until_one_ends(d: Path, children: Children) -> None:
    """Process 1 inherits every orphan, such as a container's shim, and must collect it."""
    names = {child.pid: name for name, child in children.items()}
    while True:
        pid, _ = os.wait()
        if pid in names:
            sys.exit(f"testbed: {names[pid]} exited; see its log in {d}")
