"""Events to test with."""

import json
from datetime import date, timedelta

from feditd.alerts.findings.rules import Rules
from feditd.config import Site
from feditd.stream.days.corpus import Corpus
from feditd.stream.events import as_json_lines
from feditd.stream.parsing.parser import Parser


def event(user, time, action="logon", **fields):
    return {"time": time, "user": user, "action": action, **fields}


def jsonl(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def parse(events, site=None):
    batch = Parser(site or Site()).read_body(jsonl(events))
    assert batch.rejected.is_empty(), batch.rejected["reason"][0]
    return batch.events


def office_weeks(user, weeks=8, first=date(2026, 1, 5)):
    """Plain weekdays at one machine. Eight weeks from the default end on Friday 2026-02-27."""
    for number in range(weeks * 7):
        day = first + timedelta(number)
        if day.weekday() < 5:
            host = f"pc-{user}"
            yield event(user, f"{day} 08:{30 + number % 25}", host=host)
            for visit in range(5 + number % 4):
                yield event(user, f"{day} {9 + visit}:15", "web_visit", host=host, target=f"https://s{visit}.example/")
            yield event(user, f"{day} 17:05", "logoff", host=host)


def night_leak(user, day="2026-03-02"):
    host = f"pc-{user}"
    yield event(user, f"{day} 23:20", host=host)
    yield event(user, f"{day} 23:40", "drive_connect", host=host)
    for minute in range(41, 47):
        yield event(user, f"{day} 23:{minute}", "file_copy", host=host, target="plans.docx", category="to_removable")
    yield event(user, f"{day} 23:50", "upload", host=host, target="https://wikileaks.org/submit", size=9_000_000)


def write_company(company, folder):
    """Write a simulated company's events, site file and labels, and return their paths."""
    logs, site, labels = folder / "events.jsonl", folder / "site.toml", folder / "labels.csv"
    logs.write_text(as_json_lines(company.events).str.join("\n").item() + "\n")
    keys = company.site.model_dump(mode="json", include={"timezone", "internal_domains", "competitor_domains"})
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += [f'people.{name}.timezone = "{person.timezone}"' for name, person in company.site.people.items()]
    site.write_text("\n".join(lines) + "\n")
    company.malicious.with_columns(label=1).write_csv(labels)
    return logs, site, labels


def scan_scores(events, site, scorer):
    """Map (account in lower case, ISO date) to the score that `scan` gives."""
    from feditd.alerts.findings.scan import scan

    with Corpus([events], site) as corpus:
        scores = scan(corpus, scorer, Rules({}), None, 0, lambda done, total: None).scores
    return {(user.lower(), day.isoformat()): score for user, day, score, _ in scores.iter_rows()}
