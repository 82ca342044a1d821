"""Carries connections from a loopback port of the machine to the real node's API server."""

import contextlib
import socket
import threading

from api import HOST

from real.settings import API_PORT


def serve(listener: socket.socket) -> None:
    """The listener was made in the machine's network. Connections made here are in the node's."""
    while True:
        outer, _ = listener.accept()
        threading.Thread(target=carry, args=(outer,), daemon=True).start()


def carry(outer: socket.socket) -> None:
    with outer, socket.socket() as inner:
        if inner.connect_ex((HOST, API_PORT)) != 0:
            return
        replies = threading.Thread(target=copy, args=(inner, outer), daemon=True)
        replies.start()
        copy(outer, inner)
        replies.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    """Copies until either side ends, and then tells the sink that no more will come."""
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
