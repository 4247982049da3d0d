"""Sending bytes over TCP or TLS to a receiver that acknowledges nothing, and telling whether it took them."""

import socket
import ssl
import time
from contextlib import suppress

from feditd.alerts.feeds.http import TIMEOUT_S

_REFUSAL_S = 0.1  # beyond the time that the connection took to open
_GOODBYE_S = TIMEOUT_S
_READ_BYTES = 65_536


def send_stream(address: tuple[str, int], context: ssl.SSLContext | None, data: bytes) -> None:
    """Raises `OSError` if the receiver closes first, sends a TLS alert, or resets because it left data unread.

    Each call has a connection of its own, since a write to one that died while idle succeeds.
    """
    began = time.monotonic()
    with socket.create_connection(address, TIMEOUT_S) as connection:
        stream = _TlsStream(connection, context, address[0]) if context else _Stream(connection)
        refusal_s = _REFUSAL_S + min(time.monotonic() - began, TIMEOUT_S)
        with suppress(ConnectionError):  # the next read fails too, and finds the receiver's alert, which says why
            stream.write(data)
        if stream.ends_within(refusal_s):
            raise ConnectionError("it closed the connection before the messages ended")
        stream.finish()
        stream.ends_within(_GOODBYE_S)


class _Stream:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def finish(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with suppress(TimeoutError):
            while (left_s := deadline - time.monotonic()) > 0:
                self._connection.settimeout(left_s)
                if not self._read():
                    return True
        self._connection.settimeout(TIMEOUT_S)
        return False

    def _read(self) -> bytes:
        return self._connection.recv(_READ_BYTES)


class _TlsStream(_Stream):
    """Under TLS 1.3 a client's certificate is refused only after its handshake has succeeded.

    `ssl.SSLSocket` takes that alert for a clean end while it closes, so TLS runs in memory here.
    """

    def __init__(self, connection: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(connection)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        while not self._shake_hands():
            super().write(self._outgoing.read())
            if not self._incoming.write(super()._read()):
                raise ConnectionError("it closed the connection during the TLS handshake")

    def write(self, data: bytes) -> None:
        self._tls.write(data)
        super().write(self._outgoing.read())

    def finish(self) -> None:
        with suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        super().write(self._outgoing.read())
        super().finish()

    def ends_within(self, seconds: float) -> bool:
        return self._closed_first() or super().ends_within(seconds)

    def _shake_hands(self) -> bool:
        with suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
            return True
        return False

    def _read(self) -> bytes:
        self._incoming.write(data := super()._read())
        return b"" if self._closed_first() else data

    def _closed_first(self) -> bool:
        """Raises for an alert. An answer to our own close is `SSLZeroReturnError`, and a reset may still follow it."""
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while self._tls.read(_READ_BYTES):
                pass
            return True
        return False
