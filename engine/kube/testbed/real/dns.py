"""Answers pods' DNS queries for SERVICE.NAMESPACE.svc.cluster.local (RFC 1035, over UDP).

There is no kube-proxy, so every Service resolves as a headless one does: to its ready pods.
"""

import re
import socket
import struct
import traceback

from api import Api

from real.settings import DOMAIN, NODE_IP

SERVICE_NAME = re.compile(rf"([a-z0-9-]+)\.([a-z0-9-]+)\.svc\.{re.escape(DOMAIN)}")
HEADER_SIZE = 12
TYPE_A = 1
CLASS_INTERNET = 1
ANSWER_FLAGS = 0x8580  # a response, authoritative, with recursion desired and available
NO_SUCH_NAME = 3
NAME_IN_QUESTION = 0xC000 | HEADER_SIZE  # a pointer to it


def serve(api: Api) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((NODE_IP, 53))
        while True:
            query, client = server.recvfrom(512)
            try:
                server.sendto(answer(api, query), client)
            except Exception:  # the client will ask again, and other pods must still get answers
                traceback.print_exc()


def answer(api: Api, query: bytes) -> bytes:
    name, name_end = read_name(query)
    (record_type,) = struct.unpack_from(">H", query, name_end)
    question = query[HEADER_SIZE : name_end + 4]
    addresses = ready_addresses(api, name)
    flags = ANSWER_FLAGS if addresses else ANSWER_FLAGS | NO_SUCH_NAME
    records = [address_record(address) for address in addresses] if record_type == TYPE_A else []
    header = query[:2] + struct.pack(">HHHHH", flags, 1, len(records), 0, 0)
    return header + question + b"".join(records)


def read_name(query: bytes) -> tuple[str, int]:
    """The name that is asked for, and the offset of what follows it."""
    labels = []
    offset = HEADER_SIZE
    while length := query[offset]:
        labels.append(query[offset + 1 : offset + 1 + length].decode().lower())
        offset += 1 + length
    return ".".join(labels), offset + 1


def address_record(address: str) -> bytes:
    seconds_to_live = 0
    data = socket.inet_aton(address)
    return struct.pack(">HHHIH", NAME_IN_QUESTION, TYPE_A, CLASS_INTERNET, seconds_to_live, len(data)) + data


def ready_addresses(api: Api, name: str) -> list[str]:
    match = SERVICE_NAME.fullmatch(name)
    if not match:
        return []
    service, namespace = match.groups()
    slices = api.get(
        f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        f"?labelSelector=kubernetes.io/service-name={service}"
    )
    return [
        endpoint["addresses"][0]
        for endpoint_slice in slices.get("items", [])
        for endpoint in endpoint_slice.get("endpoints") or []
        if endpoint["conditions"].get("ready")
    ]
