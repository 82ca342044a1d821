"""The real node's user and addresses, and the configuration files of its programs."""

import json
from pathlib import Path

from api import HOST
from credentials import write_certificates, write_kubeconfig, write_token

# The machine's user and group that are root in the namespaces. Id N there is this plus N outside.
OUTSIDE_ID = 100000
NODE_NAME = "node"

# These addresses exist only in the node's network namespace.
NODE_IP = "10.77.0.1"
POD_RANGE = "10.78.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_IP = "10.96.0.1"
API_PORT = 443
DOMAIN = "cluster.local"


def write_all(d: Path, outside_port: int) -> None:
    write_certificates(d, [HOST, NODE_IP, API_IP])
    token = write_token(d)
    write_kubeconfig(d / "kubeconfig", outside_port, token)
    write_kubeconfig(d / "kubeconfig-inside", API_PORT, token)
    write_pod_network(d)
    write_containerd(d)
    write_kubelet(d)


def write_pod_network(d: Path) -> None:
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    (d / "cni").mkdir()
    (d / "cni/pods.conflist").write_text(json.dumps(network))


def write_containerd(d: Path) -> None:
    (d / "containerd.toml").write_text(f"""version = 2
root = "{d}/containerd"
[grpc]
address = "{d}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{d}/bin", conf_dir = "{d}/cni" }}
""")


def write_kubelet(d: Path) -> None:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{d}/containerd.sock",
        "address": NODE_IP,
        "authentication": {"x509": {"clientCAFile": f"{d}/ca.crt"}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [NODE_IP],
        "clusterDomain": DOMAIN,
        "resolvConf": "",
        # An unprivileged user has no cgroups and no iptables.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        # A full disk must not evict pods, or remove images that cannot be pulled again.
        "localStorageCapacityIsolation": False,
        "evictionHard": {"nodefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
    (d / "kubelet.json").write_text(json.dumps(config))
