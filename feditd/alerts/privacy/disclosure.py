"""The one destination that a privacy officer has allowed to receive identities."""

import hashlib

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.config import Site
from feditd.config.feeds import KAFKA_FEED, ChatFeed, SyslogFeed
from feditd.config.secrets import is_loopback
from feditd.errors import InputError
from feditd.storage.database import read_setting, settings, upsert

_SETTING = "identities allowed"


class Allowance(BaseModel):
    destination: str
    address: str  # a digest of where it pointed when it was allowed
    officer: str
    reason: str
    at: float

    def holds(self, site: Site) -> bool:
        """False once the site file points the name elsewhere: an administrator cannot redirect identities."""
        try:
            return _address(site, self.destination) == self.address
        except InputError:
            return False


def allow_identities(connection: sa.Connection, site: Site, name: str, officer: str, reason: str, now: float) -> None:
    """Allow one destination, in place of any other. The caller checks the officer's role, and audits."""
    if not reason.strip():
        raise InputError("letting a destination receive identities needs a reason")
    allowance = Allowance(destination=name, address=_address(site, name), officer=officer, reason=reason, at=now)
    upsert(connection, settings, [{"name": _SETTING, "value": allowance.model_dump_json().encode()}])


def withdraw_identities(connection: sa.Connection) -> None:
    """Takes effect for messages that are already waiting, too."""
    connection.execute(sa.delete(settings).filter_by(name=_SETTING))


def read_allowance(connection: sa.Connection) -> Allowance | None:
    stored = read_setting(connection, _SETTING)
    return Allowance.model_validate_json(stored) if stored else None


def _address(site: Site, name: str) -> str:
    feed = site.feeds.get(name)
    if name == KAFKA_FEED:
        where = site.kafka.prefix
    elif feed is None:
        raise InputError(f"the site file has no feed {name[:40]!r}")
    elif isinstance(feed, ChatFeed):
        raise InputError("a chat channel cannot receive identities, since anyone may be added to it")
    elif isinstance(feed, SyslogFeed) and feed.transport != "tls" and not is_loopback(feed.host):
        raise InputError('identities do not travel in the clear; give this feed transport = "tls"')
    else:
        where = feed.model_dump_json(include={"kind", "url", "index", "host", "port", "transport"})
    return hashlib.sha256(where.encode()).hexdigest()
