"""Where a secret is kept, and the addresses and certificates that keep it private in transit."""

import ipaddress
import os
from typing import Annotated, Self

from pydantic import AfterValidator, HttpUrl, ValidationError, model_validator

from feditd.config.section import Section, SitePath
from feditd.errors import InputError


class Secret(Section):
    """Says where a secret is, so that the site file itself can be shared: `{ env = "NAME" }` or `{ file = "path" }`."""

    env: str | None = None
    file: SitePath | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_place(cls, given: object) -> object:
        if not isinstance(given, dict) or len(given) != 1:
            raise ValueError('say where the secret is: { env = "NAME" } or { file = "path" }')
        return given

    def read(self) -> str:
        """Raises `InputError` if it is missing."""
        try:
            secret = (self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "", "")).strip()
        except OSError as error:
            raise InputError(str(error.strerror), self.file) from None
        except UnicodeDecodeError:
            raise InputError("is not UTF-8 text", self.file) from None
        if not secret or not secret.isascii() or not secret.isprintable():
            raise InputError("must hold the secret, as one line of ASCII", self.file or f"the variable {self.env}")
        return secret


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def private_url(text: str) -> str:
    """Raises `ValueError`, without repeating the text, unless the URL is https or on this machine."""
    try:
        url = HttpUrl(text)
    except ValidationError:
        raise ValueError("is not an https:// address") from None
    if url.scheme != "https" and not is_loopback(url.host or ""):
        raise ValueError("must start with https://, unless it is on this machine")
    return str(url)


Url = Annotated[str, AfterValidator(private_url)]


class ClientCertificate(Section):
    certificate_file: SitePath | None = None
    key_file: SitePath | None = None  # else the key is in the certificate's file
    key_password: Secret | None = None

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if (self.key_file or self.key_password) and not self.certificate_file:
            raise ValueError("a key needs its certificate_file")
        return self
