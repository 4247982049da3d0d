"""The limits on guessing passwords. They are kept in the database, so every replica shares them."""

import hmac

import sqlalchemy as sa
from fastapi import HTTPException

from feditd.storage.database import insert, metadata
from feditd.storage.keys import Keys

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
)

_WINDOW_S = 900
_MOST_FOR_BOTH, _MOST_FOR_ADDRESS, _MOST_FOR_NAME = 5, 50, 25


def count_attempt(connection: sa.Connection, keys: Keys, name: str, address: str, now: float) -> list[str]:
    """Return the counters that were raised. Refuses with 429 if one is past its limit."""
    of_name, of_address = _digest(keys, "name", name), _digest(keys, "address", address)
    limits = {of_name + of_address: _MOST_FOR_BOTH, of_address: _MOST_FOR_ADDRESS, of_name: _MOST_FOR_NAME}
    connection.execute(sa.delete(attempts).where(attempts.c.expires_at <= now))
    for key, most in limits.items():
        first = insert(connection, attempts).values(key=key, count=1, expires_at=now + _WINDOW_S)
        counted = first.on_conflict_do_update(index_elements=["key"], set_={"count": attempts.c["count"] + 1})
        if connection.execute(counted.returning(attempts.c["count"])).scalar_one() > most:
            said = "too many attempts; try again in 15 minutes, or have an administrator set a new password"
            raise HTTPException(429, said, {"Retry-After": str(_WINDOW_S)})
    return list(limits)


def take_back(connection: sa.Connection, counters: list[str]) -> None:
    connection.execute(sa.update(attempts).where(attempts.c.key.in_(counters)).values(count=attempts.c["count"] - 1))


def forget_attempts(connection: sa.Connection, keys: Keys, name: str) -> None:
    """An address that has tried too many passwords, for whichever names, stays locked out."""
    connection.execute(sa.delete(attempts).where(attempts.c.key.startswith(_digest(keys, "name", name))))


def _digest(keys: Keys, kind: str, value: str) -> str:
    return hmac.digest(keys.secret("attempts"), repr((kind, value)).encode(), "sha256").hex()
