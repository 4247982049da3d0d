"""The category of a web site or a mail domain."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from feditd.config import Site
from feditd.stream.vocabulary.behaviours import WEB_CATEGORIES

# Mail to these goes to a private mailbox, though a visit to their front page is no visit to webmail.
_PRIVATE_MAIL = """
    aol.com att.net bellsouth.net btinternet.com charter.net comcast.net cox.net earthlink.net free.fr googlemail.com
    hotmail.co.uk juno.com live.com me.com msn.com naver.com netzero.com optonline.net orange.fr outlook.com
    qq.com sbcglobal.net t-online.de verizon.net web.de yahoo.co.jp yahoo.co.uk yahoo.com yandex.com yandex.ru
"""
_HACKING_NAME = re.compile(r"(?<!anti)(?<!anti-)(?:keylog|spyware)|warez|crackz")
# The proxy does not know the site, or the category is not a proxy's.
_NO_CATEGORY = r"unknown|uncategori|unrated|not_resolved|miscellaneous|^\W*(?:none|other|any|n/?a)?\W*$|removable$"
SiteKind: Any = pl.Enum(["internal", "private_mail", "other", *WEB_CATEGORIES])


def kind_by_proxy(category: str) -> str | None:
    """Return the kind of site that a proxy's category, in lower case and with underscores, stands for."""
    if re.search(_NO_CATEGORY, category):
        return None
    return next((name for name, kind in WEB_CATEGORIES.items() if re.search(kind.proxy_words, category)), "other")


class Categories:
    """The built-in domain lists with the site's own on top. A subdomain falls under its domain."""

    def __init__(self, site: Site) -> None:
        self._knows_own_domains = bool(site.internal_domains)
        self._kinds = dict.fromkeys(_PRIVATE_MAIL.split(), "private_mail")
        self._kinds |= {domain: name for name, kind in WEB_CATEGORIES.items() for domain in kind.domains.split()}
        self._kinds |= {domain: kind for kind, domains in site.domains.items() for domain in domains}
        self._kinds |= dict.fromkeys(site.competitor_domains, "competitor")
        self._kinds |= dict.fromkeys(site.internal_domains, "internal")
        self._firm = {*site.internal_domains, *site.competitor_domains}
        self._firm.update(*site.domains.values(), *(WEB_CATEGORIES[kind].domains.split() for kind in ("leak", "ai")))

    def is_firm(self, domain: str) -> bool:
        """Whether the lists override a proxy's category: the site's own do, and few proxies know leaks or AI."""
        return not self._firm.isdisjoint(_parents(domain))

    def of_site(self, domain: str) -> str | None:
        listed = next((self._kinds[parent] for parent in _parents(domain) if parent in self._kinds), None)
        return listed or ("hacking" if _HACKING_NAME.search(domain) else None)

    def of_recipient(self, domain: str) -> str:
        """Return `internal`, `personal`, `competitor` or `outside`."""
        kind = self.of_site(domain)
        if kind in ("internal", "competitor"):
            return kind
        if kind in ("webmail", "private_mail") or domain == "icloud.com":
            return "personal"
        return "outside" if self._knows_own_domains else "internal"


def _parents(domain: str) -> Iterator[str]:
    labels = domain.split(".")[-8:]
    return (".".join(labels[start:]) for start in range(len(labels)))
