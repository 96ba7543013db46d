"""A relay on loopback that delays what it carries. It needs no privileges, unlike netem."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

FRONT = "127.0.0.1"
BEHIND = "127.0.0.2"


def in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def carry(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    """One direction. Reading goes on while earlier bytes are held, as on a long wire."""
    held: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                held.put((time.monotonic() + seconds, data))
        held.put(None)

    in_background(read)
    with suppress(OSError):
        for due, data in iter(held.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay(near: socket.socket, port: int, seconds: float) -> None:
    with near, suppress(OSError), socket.create_connection((BEHIND, port)) as far:
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = in_background(carry, far, near, seconds)
        carry(near, far, seconds)
        back.join()


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[str]:
    """Takes a server's place at 127.0.0.1, and gives the address where it must listen instead."""
    def accept() -> None:
        with suppress(OSError):
            while True:
                in_background(relay, listener.accept()[0], port, round_trip / 2)

    with socket.create_server((FRONT, port)) as listener:
        in_background(accept)
        try:
            yield f"{BEHIND}:{port}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
