"""The TLS settings of a client: whom it trusts, and the certificate that it shows."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feditd.config.secrets import ClientCertificate
from feditd.errors import InputError


def tls_context(ca_file: Path | None, client: ClientCertificate | None = None) -> ssl.SSLContext:
    """Trust the system's authorities, or only those in `ca_file`. Raises `InputError` for a file or secret at fault."""
    with _reading(ca_file, "holds no certificate in PEM form"):
        context = ssl.create_default_context(cafile=ca_file)
    if client and (certificate := client.certificate_file):
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = client.key_password.read() if client.key_password else ""
        for file in filter(None, (certificate, client.key_file)):
            with _reading(file, ""):
                file.open().close()  # OpenSSL does not say which of the two it could not open
        with _reading(
            certificate, "needs a certificate in PEM with its own key, and that key's password if it has one"
        ):
            context.load_cert_chain(certificate, client.key_file, password)
    return context


@contextmanager
def _reading(path: Path | None, if_unusable: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise InputError(if_unusable, path) from None
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
