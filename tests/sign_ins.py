"""A small company's sign-ins, with attacks and their innocent twins, and the rules that each day should fire."""

from datetime import date, timedelta

from feditd.config import Site
from feditd.stream.days.corpus import Corpus
from tests.logs import event, parse

DAY = "2026-01-23"
OFFICE = {"address": "192.0.2.1", "country": "DE", "network": "AS64500"}
VPN = {"address": "192.0.2.77", "country": "US", "network": "AS64501"}
STRANGER = {"device": "unknown-1", "client": "Other/1.0"}
SPRAYER, SPRAYED = "2001:db8:bad:1::/64", ["s0", "s1", "s2", "s3", "s4"]
PEOPLE = [
    *SPRAYED,
    "entered",
    "flyer",
    "tourist",
    "abroad",
    "vpn",
    "guessed",
    "phone",
    "laptop",
    "cafe",
    "swept",
    "thief",
]


def sign_in(user, time, **fields):
    own = {"device": f"laptop-{user}", "client": f"Browser/{time[8:10]}.0"}
    return event(user, time, category="remote", **OFFICE | own | fields)


def failures(user, hour, count, every_s, **fields):
    seconds = (hour * 3600 + n * every_s for n in range(count))
    return [
        sign_in(user, f"{DAY} {s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}", outcome="failure", **fields)
        for s in seconds
    ]


def history():
    for day in (date(2026, 1, 12) + timedelta(n) for n in range(12)):
        yield from (sign_in(user, f"{day} 09:00") for user in PEOPLE)
        yield from (sign_in(user, f"{day} 10:00", **VPN) for user in ("s0", "s1"))
    for day in (date(2025, 6, 2) + timedelta(n) for n in range(6)):
        yield from (sign_in(user, f"{day} 09:00") for user in ("dormant", "parent"))
    yield sign_in("dormant", "2026-01-20 03:00", outcome="failure", address="203.0.113.50", **STRANGER)


def attacks():
    far = {"country": "NG", "network": "AS64510"}
    yield sign_in("flyer", f"{DAY} 09:40", address="203.0.113.1", **far, **STRANGER)
    yield sign_in("abroad", f"{DAY} 23:50", address="203.0.113.2", country="FR", device=None, client="Other/1.0")
    yield from failures("guessed", 11, 40, 5, address="203.0.113.3", device=None, client=None)
    yield sign_in("guessed", f"{DAY} 11:10", address="203.0.113.3", device=None, client=None)
    for n, user in enumerate(SPRAYED):
        yield from failures(user, 12, 2, 60, address=f"2001:db8:bad:1::{n + 1}", device=None)
    yield sign_in("entered", f"{DAY} 12:05", address="2001:db8:bad:1::ff", device=None)
    yield sign_in("dormant", f"{DAY} 09:00", address="203.0.113.50", device=None)
    for n, client in enumerate(("Phone", "Tablet", "Mac", "Linux", "Console", "Mail")):
        yield sign_in("swept", f"{DAY} 13:0{n}", address="203.0.113.4", device=None, client=client)
    yield from (sign_in(user, f"{DAY} 14:00", address="203.0.113.5", device=None) for user in ("s2", "s3", "s4"))
    yield from (sign_in(user, f"{DAY} 15:00", device="laptop-x") for user in ("s0", "s1", "s2"))
    yield sign_in("thief", f"{DAY} 16:00", address="203.0.113.6", network="AS64511", device="unknown-2")
    yield event("thief", f"{DAY} 16:05", "account_change", category="mfa_added", address="203.0.113.6")


def twins():
    yield sign_in("tourist", f"{DAY} 10:00", address="198.51.100.1", country="JP", network="AS64520")
    yield sign_in("vpn", f"{DAY} 09:05", **VPN, device=None)
    yield from failures("phone", 0, 90, 600, address="198.51.100.2", device=None)
    yield sign_in("phone", f"{DAY} 16:00", address="198.51.100.2", device=None)
    yield sign_in("laptop", f"{DAY} 11:00", device="new-laptop", client="Other/1.0")
    yield sign_in("cafe", f"{DAY} 11:00", address="198.51.100.3", network="AS64521")
    yield sign_in("parent", f"{DAY} 09:00", address="198.51.100.4")
    yield from (one for user in SPRAYED for one in failures(user, 8, 2, 20))


EVENTS = [*history(), *attacks(), *twins()]
EXPECTED = {
    ("flyer", DAY): {"impossible_travel", "new_country", "new_network_and_device"},
    ("abroad", DAY): {"new_country"},
    ("guessed", DAY): {"guessed_password"},
    (SPRAYER, DAY): {"password_spray"},
    ("entered", DAY): {"entered_by_spray"},
    ("dormant", DAY): {"dormant_account"},
    ("swept", DAY): {"many_clients"},
    ("s0", DAY): {"shared_rare_device"},
    ("s1", DAY): {"shared_rare_device"},
    ("s2", DAY): {"shared_rare_device", "shared_rare_address"},
    ("s3", DAY): {"shared_rare_address"},
    ("s4", DAY): {"shared_rare_address"},
    ("thief", DAY): {"new_network_and_device", "takeover_and_persistence"},
}


def scanned(events, scorer, site=None):
    """Return the rules that `scan` finds, by account or address and date."""
    from feditd.alerts.findings.rules import Rules
    from feditd.alerts.findings.scan import scan

    site = site or Site()
    with Corpus([events if hasattr(events, "schema") else parse(events, site)], site) as corpus:
        found = scan(corpus, scorer, Rules(site.rules), None, None, lambda done, total: None).findings
    return {
        (one.get("user") or one["address"], one["day"]): {rule["name"] for rule in one["rules"]}
        for one in found
        if one["rules"]
    }
