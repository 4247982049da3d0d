"""Normalising the account names in logs, and recognising machine and service accounts."""

import fnmatch
import re
import unicodedata
from functools import lru_cache

from feditd.config import Site
from feditd.stream.vocabulary.domains import Categories

_BUILT_IN = re.compile(
    r"(?:nt[ -](?:authority|service|autorität|instans|hallinta|myndighet)|(?:autorite|autoridade|zarządzanie) nt"
    r"|window manager|font driver host|iis apppool|sharepoint)\\.*"
    r"|system|local ?system|local service|network service|anonymous logon|(?:dwm|umfd)-\d+|s-1-5-(?:7|18|19|20)|krbtgt"
    r"|healthmailbox[0-9a-f]+(?:@.*)?|app@sharepoint|system@okta\.com|urn:spo:anon.*|anonymous|not available|unknown"
    r"|daemon|nobody|www-data|sshd|gdm|lightdm"
)
_KNOWN_SERVICE = re.compile(r"msol_[0-9a-f]+|sync_.*_[0-9a-f]{12}@.*|serviceprincipal_.*|.*\.gserviceaccount\.com")
SERVICE = "service:"  # starts the account of an event whose log says that a program acted
_GUEST_PREFIX = re.compile(
    r"(?i)^(?:i:0#\.f\|membership\|)?(?:urn(?::|%3a)spo(?::|%3a)guest(?:#|%23)|live\.com#|mail#)"
)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_PRIVATE_REALM = re.compile(r"[^.]+|.*\.(?:local|lan|internal|corp)")


class Accounts:
    def __init__(self, site: Site) -> None:
        self._categories = Categories(site)
        self._tenants = {f"{domain.partition('.')[0]}.onmicrosoft.com" for domain in site.internal_domains}
        patterns = [fnmatch.translate(pattern.casefold()) for pattern in site.service_accounts]
        self._services = re.compile("|".join(patterns) or "(?!)")
        self._people = {spelling(name) for key, person in site.people.items() for name in (key, *person.aliases)}
        self.why_ignored = lru_cache(1 << 16)(self._why_ignored)

    def short(self, account: str) -> str:
        """Return `ana` for `CORP\\ana`, `ana@corp.com` and `Ana`. An outsider keeps their domain."""
        name = guests_own(spelling(account).removeprefix("i:0#.f|membership|"))
        name = name.rpartition("\\")[2] or name
        local, _, domain = name.rpartition("@")
        if not local:
            return name
        is_ours = domain in self._tenants or _PRIVATE_REALM.fullmatch(domain)
        return local if is_ours or self._categories.of_recipient(domain) == "internal" else name

    def is_outsider(self, account: str) -> bool:
        return "@" in self.short(account) and spelling(account) not in self._people

    def is_service(self, account: str) -> bool:
        """Whether an account is a program's or an AI agent's. One that the site file lists as a person's is not."""
        name = spelling(account)
        own = name.removeprefix(SERVICE)
        names = own, self.short(own)
        is_named_so = any(_KNOWN_SERVICE.fullmatch(one) or self._services.match(one) for one in names)
        return (own != name or is_named_so) and self._people.isdisjoint(names)

    def _why_ignored(self, account: str) -> str | None:
        """Return what kind of account this is if it belongs to a machine, its system or a vendor, else `None`."""
        name = spelling(account)
        if self._people and (name in self._people or self.short(account) in self._people):
            return None
        if name.partition("@")[0].endswith("$"):
            return "a machine account"
        return "a service account" if _BUILT_IN.fullmatch(name) else None


def guests_own(name: str) -> str:
    """Microsoft also spells `bo@x.com` as `bo_x.com#EXT#@corp.onmicrosoft.com` and `urn:spo:guest#bo@x.com`."""
    if (end := name.lower().find("#ext#")) > 0:
        return "@".join(name[:end].rpartition("|")[2].rsplit("_", 1))
    return _GUEST_PREFIX.sub("", name) or name


def spelling(account: str) -> str:
    """Normalise what typing or pasting may change: letter case, Unicode form and invisible characters."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", account)).strip().casefold()
