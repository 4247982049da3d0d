"""Sending CEF lines as syslog messages (RFC 5424) over TLS, TCP or UDP."""

import contextlib
import socket
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime

from feditd.alerts.feeds import PRODUCT
from feditd.alerts.feeds.cef import cef_line
from feditd.alerts.feeds.webhook import TIMEOUT_S, tls_context
from feditd.alerts.notices import Dispatch
from feditd.errors import UnavailableError
from feditd.site.feeds import SyslogFeed

_LOCAL0 = 16
_SEVERITIES = {"low": 5, "medium": 4, "high": 3, "critical": 2}
_GOODBYE_S = 2


class Syslog:
    def __init__(self, feed: SyslogFeed) -> None:
        self._transport = feed.transport
        self._address = feed.host, feed.port or (6514 if feed.transport == "tls" else 514)
        self._tls = tls_context(feed.ca_file) if feed.transport == "tls" else None

    def send(self, dispatches: Sequence[Dispatch]) -> None:
        """Raises `UnavailableError`."""
        messages = [_message(dispatch) for dispatch in dispatches]
        try:
            (self._send_datagrams if self._transport == "udp" else self._send_stream)(messages)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(f"the receiver cannot be reached: {error}") from None

    def _send_stream(self, messages: list[bytes]) -> None:
        """Syslog has no acknowledgement, and a write to a connection that died while idle succeeds.

        So each batch has a connection of its own, and waits for it to end: a receiver that left any unread resets it.
        """
        with socket.create_connection(self._address, TIMEOUT_S) as plain:
            if self._tls is None:
                plain.sendall(b"".join(message + b"\n" for message in messages))
                plain.shutdown(socket.SHUT_WR)
                plain.settimeout(_GOODBYE_S)
                with contextlib.suppress(TimeoutError):
                    plain.recv(1)
                return
            with self._tls.wrap_socket(plain, server_hostname=self._address[0]) as secure:
                secure.sendall(b"".join(b"%d %b" % (len(message), message) for message in messages))
                secure.settimeout(_GOODBYE_S)
                with contextlib.suppress(TimeoutError, ssl.SSLEOFError):
                    secure.unwrap()

    def _send_datagrams(self, messages: list[bytes]) -> None:
        family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sender:
            sender.connect(address)
            for message in messages:
                sender.send(message)
            # All that UDP ever says is that the port is closed, and that only on the next call.
            sender.settimeout(0.1)
            with contextlib.suppress(TimeoutError):
                sender.recv(1)


def _message(dispatch: Dispatch) -> bytes:
    priority = _LOCAL0 * 8 + _SEVERITIES[dispatch.notice.severity]
    time = datetime.fromtimestamp(dispatch.notice.at, UTC).isoformat(timespec="milliseconds")
    return f"<{priority}>1 {time} {socket.gethostname()} {PRODUCT} - - - {cef_line(dispatch)}".encode()
