"""Sending CEF lines as syslog messages (RFC 5424) over TLS, TCP or UDP."""

import contextlib
import socket
from collections.abc import Sequence
from datetime import UTC, datetime

from feditd.alerts.feeds import PRODUCT
from feditd.alerts.feeds.cef import cef_line
from feditd.alerts.feeds.notices import Dispatch
from feditd.alerts.feeds.streams import send_stream
from feditd.alerts.feeds.tls import tls_context
from feditd.config.feeds import SyslogFeed
from feditd.errors import UnavailableError

_LOCAL0 = 16
_SEVERITIES = {"low": 5, "medium": 4, "high": 3, "critical": 2}


class Syslog:
    def __init__(self, feed: SyslogFeed) -> None:
        self._transport = feed.transport
        self._address = feed.host, feed.port or (6514 if feed.transport == "tls" else 514)
        self._tls = tls_context(feed.ca_file, feed) if feed.transport == "tls" else None

    def send(self, dispatches: Sequence[Dispatch]) -> None:
        """Raises `UnavailableError`."""
        messages = [_message(dispatch) for dispatch in dispatches]
        try:
            (self._send_datagrams if self._transport == "udp" else self._send_stream)(messages)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(f"the receiver cannot be reached: {error}") from None

    def _send_stream(self, messages: list[bytes]) -> None:
        framed = (b"%d %b" % (len(message), message) if self._tls else message + b"\n" for message in messages)
        send_stream(self._address, self._tls, b"".join(framed))

    def _send_datagrams(self, messages: list[bytes]) -> None:
        family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sender:
            sender.connect(address)
            for message in messages:
                sender.send(message)
            # The only error that UDP reports is a closed port, and only on the next call.
            sender.settimeout(0.1)
            with contextlib.suppress(TimeoutError):
                sender.recv(1)


def _message(dispatch: Dispatch) -> bytes:
    priority = _LOCAL0 * 8 + _SEVERITIES[dispatch.notice.severity]
    time = datetime.fromtimestamp(dispatch.notice.at, UTC).isoformat(timespec="milliseconds")
    return f"<{priority}>1 {time} {socket.gethostname()} {PRODUCT} - - - {cef_line(dispatch)}".encode()
