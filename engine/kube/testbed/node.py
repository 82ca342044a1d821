"""The stand-in for scheduler, kubelet and volume provisioner."""

import http.server
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from api import HOST, NODE, Api, Json
from kubelet import Kubelet


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def pod_status(pod: Json) -> Json:
    """What a kubelet would report once this pod had settled."""
    meta, spec = pod["metadata"], pod["spec"]
    inits, mains = spec.get("initContainers", []), spec["containers"]
    hint = meta.get("annotations", {}).get("bed.test/outcome") or " ".join(c["image"] for c in inits + mains)
    job = any(o["kind"] == "Job" for o in meta.get("ownerReferences", []))

    def done(code: int) -> Json:
        return {
            "terminated": {
                "exitCode": code,
                "reason": "Error" if code else "Completed",
                "startedAt": now(),
                "finishedAt": now(),
            }
        }

    running: Json = {"running": {"startedAt": now()}}
    if "never-ready" in hint:
        phase, state, ready = "Running", running, False
    elif "fail" in hint and (job or spec["restartPolicy"] == "Never"):
        phase, state, ready = "Failed", done(1), False
    elif "fail" in hint:
        phase, state, ready = "Running", {"waiting": {"reason": "CrashLoopBackOff"}}, False
    elif job:
        phase, state, ready = "Succeeded", done(0), False
    else:
        phase, state, ready = "Running", running, True

    def report(cs: list[Json], state: Json, ready: bool) -> list[Json]:
        return [
            {
                "name": c["name"],
                "image": c["image"],
                "imageID": "",
                "ready": ready,
                "restartCount": 0,
                "state": state,
            }
            for c in cs
        ]

    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": phase,
        "startTime": now(),
        "hostIP": HOST,
        "podIP": HOST,
        "conditions": [
            {"type": t, "status": str(v), "lastTransitionTime": now()} for t, v in conditions.items()
        ],
        "initContainerStatuses": report(inits, done(0), True),
        "containerStatuses": report(mains, state, ready),
    }


def on_pod(api: Api, pod: Json) -> None:
    """Take one step; the watch event that this causes brings the next."""
    meta = pod["metadata"]
    path, uid = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}", {"uid": meta["uid"]}
    if "deletionTimestamp" in meta:
        if meta.get("deletionGracePeriodSeconds"):
            api.write("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": uid})
    elif not pod["spec"].get("nodeName"):
        api.write(
            "POST", path + "/binding", {"metadata": {"name": meta["name"], **uid}, "target": {"name": NODE}}
        )
    elif pod["status"]["phase"] == "Pending":

        def settle() -> None:
            api.write("PATCH", path + "/status", {"metadata": uid, "status": pod_status(pod)})

        delay = float(meta.get("annotations", {}).get("bed.test/delay", 0))
        if delay:
            threading.Timer(delay, settle).start()
        else:
            settle()


def on_claim(api: Api, claim: Json) -> None:
    meta, spec = claim["metadata"], claim["spec"]
    if claim["status"].get("phase") == "Pending":
        api.write(
            "PATCH",
            f"/api/v1/namespaces/{meta['namespace']}/persistentvolumeclaims/{meta['name']}/status",
            {
                "status": {
                    "phase": "Bound",
                    "accessModes": spec["accessModes"],
                    "capacity": spec["resources"]["requests"],
                }
            },
        )


def agent(d: Path) -> None:
    api, pool = Api(d), ThreadPoolExecutor(4)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=d / "ca.crt")
    tls.load_cert_chain(d / "tls.crt", d / "tls.key")
    tls.verify_mode = ssl.CERT_REQUIRED  # only the API server may call
    kubelet = http.server.ThreadingHTTPServer((HOST, 0), Kubelet, bind_and_activate=False)
    kubelet.socket.close()  # bind it ourselves: HTTPServer would do a reverse DNS look-up
    kubelet.socket = tls.wrap_socket(socket.create_server((HOST, 0)), server_side=True)
    Kubelet.root = d / "podfs"
    api.write(
        "POST",
        "/api/v1/nodes",
        {
            "metadata": {"name": NODE},
            "status": {
                "addresses": [{"type": "InternalIP", "address": HOST}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.socket.getsockname()[1]}},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        },
    )

    def follow(resource: str, handle: Callable[[Api, Json], None]) -> None:
        for obj in api.watch(resource):
            pool.submit(handle, api, obj).add_done_callback(lambda f: f.result())  # logs any exception

    threading.Thread(target=kubelet.serve_forever, daemon=True).start()
    threading.Thread(target=follow, args=("persistentvolumeclaims", on_claim), daemon=True).start()
    follow("pods", on_pod)
