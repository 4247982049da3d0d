"""The site's key, and the secrets that derive from it."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

import sqlalchemy as sa
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from feditd.errors import InputError
from feditd.storage.database import Database, read_setting, settings, upsert
from feditd.storage.encryption import BrokenSealError, Seal

_MIN_SECRET_CHARS = 16
_ROOT = "root secret"


class Keys:
    """Every secret of a site derives from one root, which the database holds sealed under the site's key.

    Rotating the key seals the same root anew, so person ids and all that is stored stay as they are.
    """

    def __init__(self, database: Database, key: str) -> None:
        outer = Seal(_derive(key.encode(), "site key"))
        try:
            self._root = outer.open(database.fixed(_ROOT, outer.seal(secrets.token_bytes(32))))
        except BrokenSealError:
            raise InputError("the key is not the one that this database was created with; restore that key") from None

    def secret(self, purpose: str) -> bytes:
        return _derive(self._root, purpose)

    def seal(self, purpose: str) -> Seal:
        return Seal(self.secret(purpose))

    def rotate(self, connection: sa.Connection, key: str) -> None:
        """Make `key` the only one that opens this database."""
        upsert(
            connection, settings, [{"name": _ROOT, "value": Seal(_derive(key.encode(), "site key")).seal(self._root)}]
        )


def has_key(database: Database) -> bool:
    with database.read() as connection:
        return read_setting(connection, _ROOT) is not None


def find_secret(variable: str, path: Path) -> str | None:
    """Return the secret in an environment variable, or else in a file, or `None` if there is neither."""
    if variable not in os.environ and not path.exists():
        return None
    secret = (os.environ[variable] if variable in os.environ else path.read_text()).strip()
    if len(secret) < _MIN_SECRET_CHARS:
        raise InputError(f"needs at least {_MIN_SECRET_CHARS} characters", variable if variable in os.environ else path)
    return secret


def create_secret(path: Path) -> str:
    """Write a new secret that only its owner can read. If another process got there first, return that one."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_urlsafe(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
    return path.read_text().strip()


def _derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, f"feditd {purpose}".encode()).derive(secret)
