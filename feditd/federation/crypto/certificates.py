"""TLS with no hand-made certificates: each federation has an authority of its own, which invitations pin."""

import ipaddress
import re
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from feditd.errors import InputError

_LIFETIME = timedelta(days=3650)
_ADDRESS = re.compile(
    r"(?:((?:[A-Za-z0-9_-]{1,63}\.){0,8}[A-Za-z0-9_-]{1,63})|\[([0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*)\]):([1-9][0-9]{0,4})"
)


def split_address(address: str) -> tuple[str, int]:
    if not (match := _ADDRESS.fullmatch(address)) or int(match[3]) > 65535:
        raise InputError(f"{address[:80]!r} is not an address such as federation.example.org:8471")
    return match[1] or match[2], int(match[3])


def certify_authority(authority: ec.EllipticCurvePrivateKey) -> str:
    return _certify(authority, "feditd federation", authority.public_key(), x509.BasicConstraints(True, 0))


def certify_server(authority: ec.EllipticCurvePrivateKey, address: str, key: ec.EllipticCurvePublicKey) -> str:
    host, _ = split_address(address)
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    return _certify(authority, "feditd server", key, x509.SubjectAlternativeName([name]))


def tls_identity(key: ec.EllipticCurvePrivateKey, certificate: str) -> bytes:
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return pem + certificate.encode()


def _certify(
    authority: ec.EllipticCurvePrivateKey, subject: str, key: ec.EllipticCurvePublicKey, purpose: x509.ExtensionType
) -> str:
    now, certifies = datetime.now(UTC), isinstance(purpose, x509.BasicConstraints)
    issuer, holder = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("feditd federation", subject))
    usage = x509.KeyUsage(True, False, False, False, False, certifies, certifies, False, False)
    certificate = (
        x509.CertificateBuilder(issuer, holder, key, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(purpose, critical=certifies)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
        .sign(authority, hashes.SHA384())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
