"""Posting JSON to a receiver. A webhook's posts are signed by the Standard Webhooks scheme."""

import base64
import binascii
import hmac
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import httpx

from feditd.alerts.feeds import PRODUCT, product_version
from feditd.alerts.feeds.outbox import UndeliverableError
from feditd.alerts.feeds.tls import tls_context
from feditd.config.secrets import ClientCertificate, is_loopback
from feditd.errors import InputError, UnavailableError

TIMEOUT_S = 10
# These are about the message. Any other, such as 401 or 404, would fail every message until someone fixes the set-up.
_REFUSALS = {400, 409, 413, 415, 422}
_MOST_ANSWER_BYTES = 65_536
_BASE64_PREFIX = "whsec_"
_FEWEST_KEY_BYTES = 16


class BusyError(UnavailableError):
    """The receiver has said when to come back."""

    def __init__(self, cause: str, wait_s: int) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class Poster:
    """No error repeats the address, which may be a secret, or the answer's body, which may echo a name."""

    def __init__(self, url: str, ca_file: Path | None = None, client: ClientCertificate | None = None) -> None:
        self._url = url
        self._client = httpx.Client(
            verify=tls_context(ca_file, client),
            timeout=TIMEOUT_S,
            headers={"User-Agent": f"{PRODUCT}/{product_version()}", "Content-Type": "application/json"},
            trust_env=not is_loopback(httpx.URL(url).host),  # a proxy would carry it off this machine in the clear
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    def send(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Raises `UndeliverableError` or `UnavailableError`. A redirect is not followed."""
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
                # Only a connection whose answer was read can be used again.
                for _ in answer.iter_raw():
                    if answer.num_bytes_downloaded > _MOST_ANSWER_BYTES:
                        break
        except httpx.TransportError as error:
            cause = str(error) if isinstance(error, httpx.NetworkError) else ""
            raise UnavailableError(f"the receiver cannot be reached: {cause or type(error).__name__}") from None
        said = f"the receiver answered {answer.status_code} {httpx.codes.get_reason_phrase(answer.status_code)}".strip()
        if answer.status_code in _REFUSALS:
            raise UndeliverableError(said)
        if not answer.is_success:
            wait = answer.headers.get("Retry-After", "")[:9]
            raise BusyError(said, int(wait)) if wait.isdecimal() else UnavailableError(said)


class Webhook(Poster):
    def __init__(
        self, url: str, secret: str, ca_file: Path | None = None, client: ClientCertificate | None = None
    ) -> None:
        """Raises `InputError` for a secret that is too short to sign with."""
        signing_key(secret)
        super().__init__(url, ca_file, client)
        self._secret = secret

    def post(self, message_id: str, body: bytes, now: float) -> None:
        self.send(body, signed_headers(self._secret, message_id, body, now))


def signed_headers(secret: str, message_id: str, body: bytes, now: float) -> dict[str, str]:
    """The time is signed too, so that a receiver can refuse a request that someone recorded and sent again."""
    digest = hmac.digest(signing_key(secret), f"{message_id}.{int(now)}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def signing_key(secret: str) -> bytes:
    """A secret that starts with `whsec_` is Base64 after that, as the scheme has it. Any other is the key itself."""
    try:
        key = (
            base64.b64decode(secret[len(_BASE64_PREFIX) :], validate=True)
            if secret.startswith(_BASE64_PREFIX)
            else secret.encode()
        )
    except binascii.Error:
        raise InputError(f"a webhook's secret must be Base64 after {_BASE64_PREFIX}") from None
    if len(key) < _FEWEST_KEY_BYTES:
        raise InputError(f"a webhook's secret needs at least {_FEWEST_KEY_BYTES} bytes")
    return key
