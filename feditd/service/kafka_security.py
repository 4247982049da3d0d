"""TLS and SASL for every Kafka client."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feditd.errors import InputError, using_setup
from feditd.site.runtime import KafkaSettings


@using_setup()
def security_options(settings: KafkaSettings) -> dict[str, Any]:
    """The arguments that kafka-python and aiokafka share. Raises `SetupError` for a file or secret at fault."""
    transport = "SSL" if settings.uses_tls else "PLAINTEXT"
    options = {"security_protocol": transport, "ssl_context": _context(settings) if settings.uses_tls else None}
    if not (sasl := settings.sasl):
        return options
    return options | {
        "security_protocol": f"SASL_{transport}",
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username if isinstance(sasl.username, str) else sasl.username.read(),
        "sasl_plain_password": sasl.password.read(),
    }


def faust_credentials(settings: KafkaSettings) -> Any:
    from faust.auth import SASLCredentials

    options = security_options(settings)
    if not settings.sasl:
        return options["ssl_context"]
    return SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        ssl_context=options["ssl_context"],
        mechanism=options["sasl_mechanism"],
    )


def _context(settings: KafkaSettings) -> ssl.SSLContext:
    with _reading(settings.ca_file, "holds no certificate in PEM"):
        context = ssl.create_default_context(cafile=settings.ca_file)
    if certificate := settings.certificate_file:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = settings.key_password.read() if settings.key_password else ""
        for file in filter(None, (certificate, settings.key_file)):
            with _reading(file, ""):
                file.open().close()  # OpenSSL does not say which of the two it could not open
        with _reading(
            certificate, "needs a certificate in PEM with its own key, and that key's password if it has one"
        ):
            context.load_cert_chain(certificate, settings.key_file, password)
    return context


@contextmanager
def _reading(path: Path | None, if_unusable: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise InputError(if_unusable, path) from None
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
