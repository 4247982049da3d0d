"""Signatures by the Standard Webhooks scheme, for which receivers have libraries."""

import base64
import binascii
import hmac

from feditd.errors import InputError

_PREFIX = "whsec_"
_FEWEST_KEY_BYTES = 16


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
        key = base64.b64decode(secret[len(_PREFIX) :], validate=True) if secret.startswith(_PREFIX) else secret.encode()
    except binascii.Error:
        raise InputError(f"a webhook's secret must be Base64 after {_PREFIX}") from None
    if len(key) < _FEWEST_KEY_BYTES:
        raise InputError(f"a webhook's secret needs at least {_FEWEST_KEY_BYTES} bytes")
    return key
