"""Asking a vendor's API: with a token that is renewed, within a limit on size, and with errors that name the remedy."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from feditd.alerts.feeds import PRODUCT, product_version
from feditd.alerts.feeds.http import BusyError
from feditd.alerts.feeds.tls import tls_context
from feditd.config.secrets import is_loopback
from feditd.errors import UnavailableError
from feditd.service.runtime import Runtime
from feditd.stream.events import MAX_COLLECTION_CHARS, Batch

Shape = TypeVar("Shape")

_TIMEOUT_S = 45
_RENEWED_EARLY_S = 120
_USUAL_WAIT_S, _LONGEST_WAIT_S = 60, 900
# An answer's own words may name someone, so only its code is repeated.
_CODE = re.compile(rb"AADSTS\d{1,9}|\bAF\d{3,5}\b|\bE\d{7}\b")
_OAUTH_CODE = re.compile(rb"\b(?:invalid|unauthorized)_[a-z_]{1,20}\b|consent_required")


class RefusedError(UnavailableError):
    def __init__(self, host: str, status: int, code: str, advice: str | None) -> None:
        super().__init__(f"{host} answered {status} {code}".strip() + (f": {advice}" if advice else ""))
        self.status = status
        self.code = code


class _Token(msgspec.Struct):
    access_token: str
    expires_in: int | str = 0


@dataclass(frozen=True)
class Answer:
    body: bytes
    response: httpx.Response

    def decode(self, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.MsgspecError, RecursionError):
            raise RefusedError(
                self.response.url.host, self.response.status_code, "", "the answer is not the API's"
            ) from None

    def records(self, runtime: Runtime) -> Batch:
        """Raises `RefusedError` for anything but a list, such as a proxy's page, so that it is asked for again."""
        self.decode(list[msgspec.Raw])
        return runtime.parser(stream=True).read_body(self.body)


class Api:
    """`log_in` returns a header's value and when it expires. `advice` says what to do about an error code."""

    def __init__(
        self,
        url: str,
        ca_file: Path | None,
        advice: Mapping[str, str],
        log_in: Callable[[float], tuple[str, float]],
    ) -> None:
        self._url = httpx.URL(url)
        self._ca_file = ca_file
        self._advice = advice
        self._log_in = log_in
        self._authorization, self._expires = "", 0.0

    def check(self) -> None:
        tls_context(self._ca_file)

    @contextmanager
    def connected(self, clock: Callable[[], float]) -> Iterator[None]:
        self._clock = clock
        with httpx.Client(
            verify=tls_context(self._ca_file),
            timeout=_TIMEOUT_S,
            headers={"User-Agent": f"{PRODUCT}/{product_version()}", "Accept": "application/json"},
            trust_env=not is_loopback(self._url.host),  # a proxy would carry it off this machine in the clear
        ) as self._client:
            yield

    def ask(self, link: str, method: str = "GET", **query: Any) -> Answer:
        """Only a link's path and query are used, so the token goes to no other host than the site file's."""
        try:
            given = httpx.URL(link)
            url = self._url.copy_with(raw_path=(given.copy_merge_params(query) if query else given).raw_path)
        except httpx.InvalidURL:
            raise UnavailableError(f"{self._url.host} gave a link that cannot be followed") from None
        if self._clock() < self._expires:
            try:
                return self._send(method, url, headers={"Authorization": self._authorization})
            except RefusedError as error:
                if error.status != 401:
                    raise
        self._expires = 0
        self._authorization, self._expires = self._log_in(self._clock())
        return self._send(method, url, headers={"Authorization": self._authorization})

    def bearer(self, url: str, form: Mapping[str, str]) -> tuple[str, float]:
        """Log in with OAuth's client credentials."""
        token = self._send("POST", httpx.URL(url), data={"grant_type": "client_credentials", **form}).decode(_Token)
        lasts_s = int(token.expires_in) if str(token.expires_in).isdecimal() else 0
        return f"Bearer {token.access_token}", self._clock() + lasts_s - _RENEWED_EARLY_S

    def _send(self, method: str, url: httpx.URL, **request: Any) -> Answer:
        body = bytearray()
        try:
            with self._client.stream(method, url, **request) as response:
                for part in response.iter_bytes():
                    body += part
                    if len(body) > MAX_COLLECTION_CHARS:
                        raise RefusedError(url.host, response.status_code, "", "the answer is too large to read")
        except httpx.HTTPError as error:
            raise UnavailableError(f"{url.host} cannot be reached ({type(error).__name__})") from None
        if response.is_success:
            return Answer(bytes(body), response)
        found = _CODE.search(body) or _OAUTH_CODE.search(body)
        code, status = found[0].decode() if found else "", response.status_code
        if status == 429 or code == "AF429" or "retry-after" in response.headers:
            raise BusyError(f"{url.host} asks for a pause", self._wait_s(response.headers))
        raise RefusedError(url.host, status, code, self._advice.get(code) or self._advice.get(str(status)))

    def _wait_s(self, headers: httpx.Headers) -> int:
        after, reset = headers.get("retry-after", "")[:20], headers.get("x-rate-limit-reset", "")[:20]
        wait_s = int(after) if after.isdecimal() else int(reset) - self._clock() if reset.isdecimal() else _USUAL_WAIT_S
        return int(min(max(wait_s, 0) + 1, _LONGEST_WAIT_S))
