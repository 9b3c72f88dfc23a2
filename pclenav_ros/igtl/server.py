"""A non-blocking OpenIGTLink server that only sends."""

import socket
from contextlib import suppress

from pclenav_ros.errors import ErrorCode, PclenavError

_MAX_CLIENTS = 8
_SEND_BUFFER_BYTES = 1 << 14  # small, so that stale tip positions do not queue


class SlicerServer:
    def __init__(self, address: str, port: int) -> None:
        self._address = address
        self._port = port
        self._listener: socket.socket | None = None
        self._clients: list[socket.socket] = []

    def accept_clients(self) -> int:
        """Accept new clients, discard what clients have sent, and return their number.

        Raises BAD_PARAMETER while the port cannot be opened.
        """
        self._listener = self._listener or self._open_listener()
        with suppress(OSError):
            while len(self._clients) < _MAX_CLIENTS:
                client, _ = self._listener.accept()
                client.setblocking(False)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
                self._clients.append(client)
        for client in self._clients:
            with suppress(OSError):
                client.recv(1 << 16)
        return len(self._clients)

    def broadcast_message(self, message: bytes) -> None:
        """Send to each client, and disconnect any whose send would block. 3D Slicer reconnects automatically."""
        for client in list(self._clients):
            with suppress(OSError):
                if client.send(message) == len(message):
                    continue
            client.close()
            self._clients.remove(client)

    def close(self) -> None:
        for open_socket in filter(None, [self._listener, *self._clients]):
            open_socket.close()

    def _open_listener(self) -> socket.socket:
        try:
            listener = socket.create_server((self._address, self._port))
        except OSError as error:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"Cannot listen on {self._address}:{self._port} ({error.strerror}); set another igtl_port.",
            ) from None
        listener.setblocking(False)
        return listener
