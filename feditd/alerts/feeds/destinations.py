"""Each kind of feed: which format goes over which transport."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from msgspec.json import encode

from feditd.alerts.feeds import PRODUCT
from feditd.alerts.feeds.chat import slack_message, teams_message
from feditd.alerts.feeds.http import Poster, Webhook
from feditd.alerts.feeds.notices import Dispatch
from feditd.alerts.feeds.ocsf import detection_finding
from feditd.alerts.feeds.syslog import Syslog
from feditd.config.feeds import ChatFeed, Feed, SplunkFeed, SyslogFeed, WebhookFeed
from feditd.config.secrets import private_url
from feditd.errors import InputError


@dataclass(frozen=True)
class Receiver:
    send: Callable[[Sequence[Dispatch]], None]  # raises `UndeliverableError` or `UnavailableError`
    at_once: int = 1


@contextmanager
def open_receiver(feed: Feed, clock: Callable[[], float]) -> Iterator[Receiver]:
    """Connects to nothing yet. Raises `InputError` for a secret or a certificate that cannot be used."""
    match feed:
        case SyslogFeed():
            yield Receiver(Syslog(feed).send, at_once=100)
        case WebhookFeed():
            with Webhook(feed.url, feed.secret.read(), feed.ca_file, feed) as webhook:
                yield _singly(lambda one: webhook.post(one.notice.message_id, encode(detection_finding(one)), clock()))
        case SplunkFeed():
            url, headers = httpx.URL(feed.url), {"Authorization": f"Splunk {feed.token.read()}"}
            url = url.copy_with(path="/services/collector/event") if url.path == "/" else url
            with Poster(str(url), feed.ca_file, feed) as poster:
                yield _singly(lambda one: poster.send(_splunk_event(one, feed), headers))
        case ChatFeed():
            render = slack_message if feed.kind == "slack" else teams_message
            with Poster(_secret_url(feed), feed.ca_file, feed) as poster:
                yield _singly(lambda one: poster.send(encode(render(one))))


def _singly(send: Callable[[Dispatch], None]) -> Receiver:
    def send_all(dispatches: Sequence[Dispatch]) -> None:
        for dispatch in dispatches:
            send(dispatch)

    return Receiver(send_all)


def _splunk_event(dispatch: Dispatch, feed: SplunkFeed) -> bytes:
    envelope = {"time": round(dispatch.notice.at, 3), "source": PRODUCT, "sourcetype": "_json"}
    return encode(envelope | ({"index": feed.index} if feed.index else {}) | {"event": detection_finding(dispatch)})


def _secret_url(feed: ChatFeed) -> str:
    try:
        return private_url(feed.url.read())
    except ValueError as error:
        raise InputError(f"the address {error}", feed.url.file or f"the variable {feed.url.env}") from None
