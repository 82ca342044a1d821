"""Makes container images from folders, and loads them into the real node, which has no registry."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def load(d: Path, name: str, root: Path, entry_point: list[str]) -> None:
    """Without an entry point, the image runs `sh`. A name without a tag gets `latest`."""
    if not (d / "containerd.sock").exists():
        sys.exit(f"testbed: {d} is not the folder of a real node")
    if not root.is_dir():
        sys.exit(f"testbed: {root} is not a folder")
    has_tag = ":" in name.rpartition("/")[2]
    archive = image_archive(name if has_tag else f"{name}:latest", root, entry_point)
    ctr = [str(d / "bin/ctr"), f"--address={d}/containerd.sock", "--namespace=k8s.io"]
    imported = subprocess.run([*ctr, "images", "import", "-"], input=archive, capture_output=True)
    if imported.returncode != 0:
        sys.exit(f"testbed: cannot load {name}: {imported.stderr.decode()}")


def load_busybox(d: Path) -> None:
    """Loads `busybox`, and the image that holds each pod's namespaces. Their files stay in DIR/busybox."""
    root = d / "busybox"
    (root / "bin").mkdir(parents=True)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    busybox = shutil.copy(d / "bin/busybox", root / "bin")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    load(d, "busybox", root, [])
    load(d, "pause", root, ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"])


def image_archive(name: str, root: Path, entry_point: list[str]) -> bytes:
    """An image of one layer, in the format of `docker save`."""
    layer = layer_archive(root)
    command = {"Entrypoint": entry_point} if entry_point else {"Cmd": ["sh"]}
    config = {
        "architecture": ARCHITECTURES[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], **command},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [name]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for file, data in files.items():
            header = tarfile.TarInfo(file)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return archive.getvalue()


def layer_archive(root: Path) -> bytes:
    """Owners and times are dropped, so the same files always make the same layer."""

    def normalise(header: tarfile.TarInfo) -> tarfile.TarInfo:
        header.uid = header.gid = header.mtime = 0
        header.uname = header.gname = ""
        return header

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for member in sorted(root.iterdir()):
            tar.add(member, member.name, filter=normalise)
    return layer.getvalue()
