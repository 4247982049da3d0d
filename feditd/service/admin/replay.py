"""Sending recorded events to a running service, by HTTP or through Kafka."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import httpx
import polars as pl

from feditd.config.runtime import KafkaSettings
from feditd.config.secrets import is_loopback
from feditd.errors import InputError, UnavailableError
from feditd.retry import Backoff
from feditd.service.kafka.broker import BACKFILL_HEADER, Broker
from feditd.stream.events import as_json_lines

_REQUEST_BYTES = 8 << 20
_RECORD_BYTES = 200_000
_TIMEOUT_S = 60
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 1
_PACING_STEP_S = 0.2

Send = Callable[[pl.DataFrame], None]


def paced(batches: Iterable[pl.DataFrame], speed: float | None) -> Iterator[pl.DataFrame]:
    """Yield time-ordered events as they fall due at `speed` times real time; without one, at once."""
    start = None
    for events in batches:
        while speed and events.height:
            start = start or (time.monotonic(), events["time"][0])
            due = events["time"] <= start[1] + (time.monotonic() - start[0]) * speed
            if due.any():
                yield events.filter(due)
                events = events.filter(~due)
            time.sleep(_PACING_STEP_S)
        if events.height:
            yield events


@contextmanager
def connect(url: str, token: str | None, settings: KafkaSettings, *, backfill: bool) -> Iterator[Send]:
    """Yield a function that returns once events are durable at `http(s)://host:port` or `kafka://host:port/topic`."""
    scheme, _, rest = url.partition("://")
    if scheme == "kafka":
        servers, _, topic = rest.partition("/")
        with closing(Broker(servers, settings)) as broker:
            headers = [BACKFILL_HEADER] if backfill else []
            yield lambda events: broker.send(
                topic or settings.topics[0], [(None, None, body) for body in _bodies(events, _RECORD_BYTES)], headers
            )
    elif scheme in ("http", "https") and urlsplit(url).hostname:
        if not token:
            raise InputError("the service needs its token: pass --token or set FEDITD_TOKEN")
        address = url.rstrip("/").removesuffix("/events").removesuffix("/api/v1") + "/api/v1/events"
        with httpx.Client(
            headers={"Authorization": f"Bearer {token}"},
            params={"backfill": backfill},
            timeout=120,
            trust_env=not is_loopback(urlsplit(url).hostname or ""),  # a proxy would carry it off this machine
        ) as client:

            def send(events: pl.DataFrame) -> None:
                for body in _bodies(events, _REQUEST_BYTES):
                    _post(client, address, body)

            yield send
    else:
        raise InputError("--to is neither http(s)://host:port nor kafka://host:port/topic")


def _bodies(events: pl.DataFrame, about: int) -> list[bytes]:
    lines = as_json_lines(events).to_frame("text").with_columns(part=pl.col("text").str.len_bytes().cum_sum() // about)
    return (
        lines.group_by("part", maintain_order=True).agg(pl.col("text").str.join("\n"))["text"].cast(pl.Binary).to_list()
    )


def _post(client: httpx.Client, address: str, body: bytes) -> None:
    """Retry until the timeout. The idempotency key makes a repeated request harmless."""
    headers = {"Idempotency-Key": secrets.token_hex(16), "Content-Type": "application/x-ndjson"}
    deadline, backoff = time.monotonic() + _TIMEOUT_S, Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
    while True:
        try:
            response = client.post(address, content=body, headers=headers)
        except httpx.TransportError as error:
            trouble = str(error) or type(error).__name__
        else:
            if response.is_success:
                return
            trouble = f"{response.status_code} {response.text[:200]!r}"
            if response.status_code < 500 and response.status_code != 429:
                raise InputError(f"the service answered {trouble}", address)
        if time.monotonic() > deadline:
            raise UnavailableError(f"{address}: no answer for {_TIMEOUT_S} s: {trouble}")
        time.sleep(backoff.next_pause_s())
