"""Original events as an analyst sees them before a reveal: hosts, paths and mailboxes would name the person."""

import re
from typing import Any

from feditd.stream.archive.touched import ValueHasher
from feditd.stream.vocabulary.behaviours import OWN_CATEGORY

_SITE = re.compile(r"^[a-zA-Z]+://(?:[^/?#@]*@)?([^/?#:]+)")
_MAIL_DOMAIN = re.compile(r"@([\w.-]+)")
_EXTENSION = re.compile(r"\.([a-zA-Z][a-zA-Z0-9]{1,3}|7z)$")
_HARMLESS = ("day", "time", "behaviours", "action", "size", "attachments", "outcome")
# These are shown only in their usual form: anything else is free text from a log, which may name the person.
_USUAL = {
    "category": re.compile(OWN_CATEGORY),
    "country": re.compile("[A-Z]{2}"),
    "risk": re.compile("low|medium|high"),
    "actor_type": re.compile("service|agent"),
}
_WITHOUT_NAME = ("target", "product", "operation", "label", "factor")


def mask(event: dict[str, Any], name: str, hasher: ValueHasher) -> dict[str, Any]:
    """Keep what was done and to what kind of thing. The same host or address always gets the same stand-in."""
    masked = {field: value for field, value in event.items() if field in _HARMLESS}
    masked |= {field: event[field] for field, usual in _USUAL.items() if usual.fullmatch(event.get(field, ""))}
    masked |= {field: event[field] for field in _WITHOUT_NAME if field in event}
    for field in ("host", "address", "network", "device", "client"):
        if field in event:
            masked[field] = hasher.stand_in(field, event[field])
    if "target" in event:
        masked["target"] = _kind_of(event["target"], event["action"])
    if "grantee" in event:
        masked["grantee"] = _kind_of(event["grantee"], "mail_send")
    for field in masked.keys() & {*_WITHOUT_NAME, "grantee"}:
        # Someone's own domain has their name inside a word.
        masked[field] = without_name(masked[field], name, inside_words=field in ("target", "grantee"))
    return masked


def name_parts(name: str) -> list[str]:
    """Return the words of an account or a name that could give it away."""
    return re.findall(r"[^\W_]{3,}", name.partition("@")[0].rpartition("\\")[2])


def without_name(text: str, *names: str, inside_words: bool = False) -> str:
    """In ordinary words, a gap would spell the name out: "m…ger"."""
    for part in sorted({part for name in names for part in name_parts(name)}, key=lambda part: (-len(part), part)):
        pattern = re.escape(part) if inside_words else rf"(?<![^\W\d_]){re.escape(part)}(?![^\W\d_])"
        text = re.sub(pattern, "…", text, flags=re.IGNORECASE)
    return text


def is_public_name(host: str) -> bool:
    *others, last = host.lower().strip(".").split(".")
    return bool(others) and last.isalpha() and last not in ("local", "lan", "corp", "internal")


def _kind_of(target: str, action: str) -> str:
    if found := _SITE.match(target):
        return f"{_domain(found[1])}/…"
    if action.startswith("mail"):
        return ", ".join(sorted({f"…@{_domain(domain)}" for domain in _MAIL_DOMAIN.findall(target)})) or "…"
    found = _EXTENSION.search(target) if action.startswith(("file", "process", "download", "upload")) else None
    return f"….{found[1]}" if found else "…"


def _domain(host: str) -> str:
    """Leave out subdomains, which often name a machine or a person, and any host that is no public name."""
    if not is_public_name(host):
        return "…"
    labels = host.lower().strip(".").split(".")
    under_country = len(labels[-1]) == 2 and labels[-2] in ("ac", "co", "com", "gov", "net", "org")
    return ".".join(labels[-3 if under_country else -2 :])
