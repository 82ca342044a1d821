"""Gives each claim that names no storage class a hostPath volume. Its data stays until DIR is removed."""

from pathlib import Path

from api import Api, Json


def provision(api: Api, volumes: Path) -> None:
    for claim in api.watch("persistentvolumeclaims"):
        spec = claim["spec"]
        if not spec.get("volumeName") and not spec.get("storageClassName"):
            create_volume(api, volumes, claim)


def create_volume(api: Api, volumes: Path, claim: Json) -> None:
    """The volume is reserved for the claim, and the controller manager then binds the two."""
    metadata = claim["metadata"]
    name = f"pvc-{metadata['uid']}"
    folder = volumes / name
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)  # the pod may run as any user
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        "hostPath": {"path": str(folder)},
    }
    api.write("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})
