"""What kind of place a web site or a mail domain is."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from feditd.config import Site

KNOWN_DOMAINS = {
    "job_search": """
        adzuna.com angel.co bayt.com careerbuilder.com careerjet.com clearancejobs.com dice.com
        efinancialcareers.com flexjobs.com glassdoor.com greenhouse.io hired.com indeed.com job-hunt.org jobs.com
        jobhuntersbible.com jobstreet.com jooble.org lever.co linkedin.com monster.com myworkdayjobs.com naukri.com
        reed.co.uk seek.com.au simplyhired.com snagajob.com stepstone.de theladders.com totaljobs.com usajobs.gov
        wellfound.com xing.com ziprecruiter.com
    """,
    "leak": """
        cryptome.org ddosecrets.com ghostbin.com globaleaks.org hastebin.com justpaste.it paste.ee pastebin.com
        privatebin.net securedrop.org wikileaks.org
    """,
    "cloud_storage": """
        4shared.com box.com catbox.moe drive.google.com drive.proton.me dropbox.com file.io filemail.com gofile.io
        icloud.com mediafire.com mega.io mega.nz onedrive.live.com pcloud.com sendspace.com sync.com transfer.sh
        tresorit.com wetransfer.com
    """,
    "webmail": """
        126.com 163.com fastmail.com gmail.com gmx.com gmx.de gmx.net hotmail.com mail.aol.com mail.com
        mail.google.com mail.proton.me mail.ru mail.yahoo.com outlook.live.com proton.me protonmail.com tuta.com
        tutanota.com
    """,
    "hacking": """
        0day.today actualkeylogger.com ardamax.com crackstation.net exploit-db.com hackforums.net
        hashcat.net kali.org keylogger.org metasploit.com nulled.to openwall.com packetstormsecurity.com refog.com
        softactivity.com spyrix.com spytech-web.com
    """,
}
# Mail to these goes to a private mailbox, though a visit to their front page is no visit to webmail.
_PRIVATE_MAIL = """
    aol.com att.net bellsouth.net btinternet.com charter.net comcast.net cox.net earthlink.net free.fr googlemail.com
    hotmail.co.uk juno.com live.com me.com msn.com naver.com netzero.com optonline.net orange.fr outlook.com
    qq.com sbcglobal.net t-online.de verizon.net web.de yahoo.co.jp yahoo.co.uk yahoo.com yandex.com yandex.ru
"""
_TELLING_NAME = re.compile(r"(?<!anti)(?<!anti-)(?:keylog|spyware)|warez|crackz")
# A proxy's own category counts when it holds one of these words.
_PROXY_WORDS = {
    "job_search": "job|career|employment",
    "competitor": "competitor",
    "leak": "leak|paste",
    "cloud_storage": "(?:cloud|online|network|file|personal)_storage|file_?host|file_?shar|online_backup",
    "webmail": r"web_?mail|web_based_e?mail|^\W*email\W*$",
    "hacking": "hacking|keylog",
}
# The proxy has no opinion, or the category is not a proxy's.
_NO_VERDICT = r"unknown|uncategori|unrated|not_resolved|miscellaneous|^\W*(?:none|other|any|n/?a)?\W*$|removable$"
SiteKind: Any = pl.Enum(["internal", "private_mail", "other", *_PROXY_WORDS])


def kind_by_proxy(category: str) -> str | None:
    """Say what a proxy's category, in lower case and with underscores, makes of a site."""
    if re.search(_NO_VERDICT, category):
        return None
    return next((kind for kind, words in _PROXY_WORDS.items() if re.search(words, category)), "other")


class Categories:
    """The built-in domain lists with the site's own on top. A subdomain falls under its domain."""

    def __init__(self, site: Site) -> None:
        self._knows_own_domains = bool(site.internal_domains)
        self._kinds = dict.fromkeys(_PRIVATE_MAIL.split(), "private_mail")
        self._kinds |= {domain: kind for kind, domains in KNOWN_DOMAINS.items() for domain in domains.split()}
        self._kinds |= {domain: kind for kind, domains in site.domains.items() for domain in domains}
        self._kinds |= dict.fromkeys(site.competitor_domains, "competitor")
        self._kinds |= dict.fromkeys(site.internal_domains, "internal")
        self._firm = {*site.internal_domains, *site.competitor_domains, *KNOWN_DOMAINS["leak"].split()}
        self._firm.update(*site.domains.values())

    def is_firm(self, domain: str) -> bool:
        """Whether the lists hold against a proxy's category: the site's own do, and no proxy has one for leaks."""
        return not self._firm.isdisjoint(_parents(domain))

    def of_site(self, domain: str) -> str | None:
        listed = next((self._kinds[parent] for parent in _parents(domain) if parent in self._kinds), None)
        return listed or ("hacking" if _TELLING_NAME.search(domain) else None)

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
