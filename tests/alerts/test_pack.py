"""Each rule of the pack, on the records that it carries. docs/contributing.md explains how those are written."""

import itertools
import json
import re
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path
from string import Template

import polars as pl
import pytest

from feditd.config import Site
from feditd.config.alerts import RuleSettings
from feditd.stream.parsing.parser import Parser
from feditd.stream.rules.definitions import EXAMPLES, PACK, pack
from tests.logs import event, parse
from tests.sign_ins import scanned

DAY = date(2026, 3, 2)
FILES = [tomllib.loads(path.read_text()) for path in sorted(PACK.glob("*.toml"))]
CASES = [
    (name, kind, file.get("record"), rule[kind])
    for file in FILES
    for name, rule in file["rules"].items()
    for kind in EXAMPLES
]
STRANGE_ADDRESS = "203.0.113.7"
_LINE = re.compile(r"(?:(\d+) x |(\d+) days: )?(.*)")


def merged(base, changes):
    both = base | {
        key: merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }
    return {key: value for key, value in both.items() if value is not None}


def lines_of(number, record, example):
    """Each example has a person and a strange address of its own, so that one scan can hold them all."""
    ids = itertools.count(number * 1000)
    for times, days, text in (_LINE.fullmatch(line).groups() for line in example.splitlines()):
        text = json.dumps(merged(json.loads(record), json.loads(text))) if record else text
        for n, day in itertools.product(range(int(times or 1)), range(1, int(days) + 1) if days else [0]):
            time = datetime.combine(DAY - timedelta(day), datetime.min.time()) + timedelta(
                hours=10, seconds=(id := next(ids)) % 1000
            )
            line = Template(text).substitute(user=f"u{number}x", n=n, id=id, day=DAY, time=f"{time.isoformat()}Z")
            yield line.replace(STRANGE_ADDRESS, f"198.18.{number // 250}.{number % 250}")


def usual(user):
    place = {
        "address": "192.0.2.1",
        "country": "DE",
        "network": "AS64500",
        "device": f"laptop-{user}",
        "client": "Browser",
    }
    for day in (DAY - timedelta(n) for n in range(13)):
        yield event(user, f"{day} 09:50", category="remote", host=f"pc-{user}", **place)
        yield event(user, f"{day} 09:50", "mfa", **place)


def staff(day):
    """Someone who keeps each source reporting."""
    actions = ("process_start", "file_read", "upload", "mail_read", "web_visit", "print", "privilege_use")
    return [event("colleague", f"{day} 10:00", action) for action in actions]


@pytest.fixture(scope="module")
def fired(starter, tmp_path_factory):
    """The rules that hold for each example."""
    users = [f"u{number}x" for number in range(len(CASES))]
    directory = tmp_path_factory.mktemp("pack") / "staff.csv"
    directory.write_text("user,leaves\n" + "".join(f"leaver-{user},2026-02-01\n" for user in users))
    rules = {name: RuleSettings(enabled=True) for name in pack()}
    site = Site(internal_domains=["corp.example"], directory=directory, rules=rules)
    history = [
        *(one for user in users for one in usual(user)),
        *(one for n in range(13) for one in staff(DAY - timedelta(n))),
    ]
    lines = [line for number, (*_, record, example) in enumerate(CASES) for line in lines_of(number, record, example)]
    batch = Parser(site).read_body("\n".join(lines).encode())
    assert batch.rejected["text", "reason"].rows() == []
    found = {user: set() for user in users}
    for (subject, day), names in scanned(pl.concat([parse(history, site), batch.events]), starter, site).items():
        if day == str(DAY):
            for number, (*_, example) in enumerate(CASES):
                address = f"198.18.{number // 250}.{number % 250}"
                if (
                    users[number] in subject
                    or subject == address
                    or (subject == "root" and re.search("for root|Root", example))
                ):
                    found[users[number]] |= names
    return {(name, kind): found[user] for (name, kind, _, _), user in zip(CASES, users, strict=True)}


def test_each_rule_holds_for_its_record_that_fires(fired):
    assert [name for name in pack() if name not in fired[name, "fires"]] == []


def test_no_rule_holds_for_its_quiet_record(fired):
    assert [name for name in pack() if name in fired[name, "quiet"]] == []


def test_each_rule_has_one_name_a_title_a_technique_and_a_row_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()

    assert len(pack()) == len(CASES) / 2
    assert all(rule.title and rule.technique and rule.severity for rule in pack().values())
    assert [
        name
        for name, rule in pack().items()
        if f"| `{name}` | {rule.severity} | {rule.technique} | {rule.title}" not in manual
    ] == []
