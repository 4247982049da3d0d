"""The log formats that feditd recognises."""

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.formats import (
    cert,
    cloudtrail,
    crowdstrike,
    defender_xdr,
    duo,
    ecs,
    elastic,
    entra,
    fortigate,
    github,
    google_cloud,
    google_workspace,
    linux,
    microsoft_365,
    native,
    netskope,
    ocsf,
    okta,
    palo_alto,
    proxies,
    salesforce,
    sentinel,
    shippers,
    windows,
    windows_exports,
)
from feditd.stream.formats.base import Format
from feditd.stream.formats.custom import own_format

__all__ = ["FORMATS", "Format", "formats_named"]

# The first whose signature matches wins.
_CLOUD = (microsoft_365, cloudtrail, okta, google_workspace, entra, github)
_MORE = (google_cloud, crowdstrike, salesforce, duo, defender_xdr, netskope)
_MACHINES = (windows, windows_exports, proxies, palo_alto, fortigate, linux, shippers)
_FAMILIES = (native, ocsf, *_CLOUD, *_MACHINES, *_MORE, sentinel, elastic, ecs, cert)
FORMATS = [format for family in _FAMILIES for format in family.FORMATS]


def formats_named(name: str | None, site: Site) -> list[Format]:
    """Return the formats that `--format name` selects; all of them for `None`. The site's own come first."""
    known = [*(own_format(key, mapping) for key, mapping in site.formats.items()), *FORMATS]
    chosen = [format for format in known if name is None or format.name.lower() == name.lower()]
    if not chosen:
        raise InputError(f"unknown format {name!r}; choose from {', '.join(dict.fromkeys(f.name for f in known))}")
    return chosen
