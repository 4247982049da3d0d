"""The settings by which events are counted, as of the last start. When they change, a rebuild is due."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa
from xxhash import xxh3_64_hexdigest

from feditd.config import Site
from feditd.storage.database import read_setting, settings, upsert
from feditd.stream.identity.people import SeenAccount
from feditd.stream.identity.resolver import Identities
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

_NAME = "counted by"


class CountingSettings(msgspec.Struct, frozen=True):
    digests: dict[str, str] = {}  # by what they are of
    zones: dict[int, str] = {}  # of the people whose events were ever dated by another than their present one
    has_site_file: bool = False
    changed: tuple[str, ...] = ()  # since the last rebuild

    @staticmethod
    def read(connection: sa.Connection) -> "CountingSettings":
        stored = read_setting(connection, _NAME)
        return msgspec.msgpack.decode(stored, type=CountingSettings) if stored else CountingSettings()

    def write(self, connection: sa.Connection) -> None:
        upsert(connection, settings, [{"name": _NAME, "value": msgspec.msgpack.encode(self)}])

    def following(
        self, site: Site, identities: Identities, seen: Mapping[int, list[SeenAccount]], *, separates: bool
    ) -> "CountingSettings":
        """Return the settings after a start with `site`, which `separates` if it takes an account from anyone."""
        domains = site.internal_domains, site.competitor_domains, *(site.domains[kind] for kind in sorted(site.domains))
        parts = {
            "the time zone": site.timezone,
            "the domains": [sorted(site.domains), *map(sorted, domains)],
            "the vocabulary": VOCABULARY_VERSION,
        }
        digests = {name: xxh3_64_hexdigest(repr(part).encode()) for name, part in parts.items()}
        changed = {name for name, digest in digests.items() if self.digests.get(name, digest) != digest}
        zones = {}
        for person, theirs in seen.items():
            zone, former = identities.zones(theirs[0].account)[1], {one.zone for one in theirs}
            if person in self.zones or former != {zone}:
                zones[person] = zone
        if "the time zone" not in changed and not zones.items() <= self.zones.items():
            changed.add("someone's time zone")
        if separates:
            changed.add("whose an account is")
        return CountingSettings(
            digests, zones, site != Site(), tuple(sorted({*self.changed, *changed} if seen else ()))
        )
