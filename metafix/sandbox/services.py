"""Joins the ports that `--service` names, on a view's own loopback, to the same ports on the machine's."""

import os
import select
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
MOST_LISTENERS = 250


def hand_out(ports: Sequence[int], channel: int) -> None:
    """In the launcher: listen on the ports in the view's network, and send the sockets to `relay`."""
    listeners = []
    for port in ports:
        for family, host in LOOPBACK:
            with suppress(OSError):  # a system may have no IPv6
                listeners.append(socket.create_server((host, port), family=family))
    with socket.socket(fileno=os.dup(channel)) as sender:
        socket.send_fds(sender, [b"!"], [listener.fileno() for listener in listeners])


def relay(channel: socket.socket) -> None:
    """In metafix: pass on each connection to the sockets that arrive, until the launcher has ended."""
    listeners = [socket.socket(fileno=each) for each in socket.recv_fds(channel, 1, MOST_LISTENERS)[1]]
    while channel not in (ready := select.select([channel, *listeners], [], [])[0]):
        for listener in ready:
            with suppress(OSError):
                threading.Thread(target=_join, args=[listener.accept()[0]], daemon=True).start()
    for each in (channel, *listeners):
        each.close()


def _join(inside: socket.socket) -> None:
    with (
        suppress(OSError),
        inside,
        socket.create_connection(("localhost", inside.getsockname()[1])) as outside,
    ):
        answers = threading.Thread(target=_copy, args=[outside, inside], daemon=True)
        answers.start()
        _copy(inside, outside)
        answers.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
