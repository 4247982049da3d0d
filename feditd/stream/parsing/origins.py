"""The country, coordinates and network of an address, from a site's own `.mmdb` files."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import maxminddb
import polars as pl

from feditd.errors import InputError
from feditd.stream.columnar.distinct import distinct, spread
from feditd.stream.formats.values import place

_FIELDS = ("country", "coordinates", "network")


class Origins:
    def __init__(self, paths: tuple[Path, ...]) -> None:
        """Raises `InputError` for a file that cannot be read."""
        self._readers = [_open(path) for path in paths]
        self._of = lru_cache(1 << 16)(self._look_up)

    def fill(self, events: pl.DataFrame) -> pl.DataFrame:
        """Give events what their log did not say."""
        addresses, places = distinct(events["address"]) if self._readers else ([], pl.Series())
        found = zip(_FIELDS, zip(*map(self._of, addresses), strict=True), strict=False)
        columns = [events[name].fill_null(spread([*values], places)) for name, values in found]
        return events.with_columns(columns) if columns else events

    def _look_up(self, address: str) -> tuple[str | None, str | None, str | None]:
        """MaxMind and DB-IP nest their members. IPinfo and ip-location-db do not."""
        record: dict[str, Any] = {}
        for reader in reversed(self._readers):
            # A host name is no address, and a file may hold IPv4 alone.
            with suppress(ValueError, TypeError, maxminddb.InvalidDatabaseError):
                record |= found if isinstance(found := reader.get(address), dict) else {}
        country, location = record.get("country_code") or record.get("country"), record.get("location", record)
        country = country.get("iso_code") if isinstance(country, dict) else country
        number, coordinates = record.get("autonomous_system_number") or record.get("asn"), None
        with suppress(KeyError, TypeError, ValueError):
            coordinates = place(float(location["latitude"]), float(location["longitude"]))
        return (
            country.upper() if isinstance(country, str) and len(country) == 2 else None,
            coordinates,
            f"AS{str(number).removeprefix('AS')}" if number else None,
        )


open_origins = lru_cache(4)(Origins)


def _open(path: Path) -> maxminddb.Reader:
    try:
        # In memory, since a mapped file that an update overwrites would end the process.
        return maxminddb.open_database(path, maxminddb.MODE_MEMORY)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (maxminddb.InvalidDatabaseError, ValueError, TypeError):
        raise InputError("is not a MaxMind DB (.mmdb) file", path) from None
