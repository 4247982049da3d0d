"""Attacks on cloud sign-ins and on a service account, with their innocent twins, added to a simulated company."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from feditd.dates import DAY_S, to_date, to_day
from feditd.simulator.company import Company
from feditd.stream.events import EVENT

Event = dict[str, Any]

SERVICE, SPRAYING_ADDRESS = "svc-reports", "203.0.113.66"
_PEOPLE = 8
_NOON_S = 11 * 3600 + 1800  # in UTC, which is on the same date in every office
_OFFICE = {"address": "192.0.2.1", "country": "GB", "network": "AS64500"}
_VPN = {"address": "192.0.2.77", "country": "US", "network": "AS64501"}
_STRANGER = {"network": "AS64510", "device": None, "client": "Firefox on Linux"}


def with_sign_in_attacks(company: Company, seed: int, first: date, last: date) -> Company:
    """Give some innocent people a cloud sign-in on each working day, and stage each attack and twin on one of the days
    from `first` to `last`. A company with too few such people stays as it is.
    """
    rng = np.random.default_rng([seed, 5])
    logons = company.events.filter(action="logon", failed=False).join(company.malicious, on="user", how="anti")
    starts = logons.group_by("user", day=pl.col("time") // DAY_S).agg(pl.min("time")).sort("user", "day")
    staged = starts.filter(pl.col("day").is_between(to_day(first), to_day(last)))
    # Those with the most days have the most history.
    present = starts.join(staged, on="user", how="semi")["user"].value_counts().sort("count", "user", descending=True)
    if len(people := present["user"].head(_PEOPLE).to_list()) < _PEOPLE:
        return company
    noon = {user: int(rng.choice(staged.filter(user=user)["day"].to_numpy())) * DAY_S + _NOON_S for user in people}
    events = [_sign_in(user, time) for user, _, time in starts.filter(pl.col("user").is_in(people)).iter_rows()]
    events += _twins(people[3:], noon, starts)
    events += _reports(range(int(starts["day"].to_numpy().min()), to_day(last) + 1))
    noon[SERVICE] = noon[people[0]]
    attacks = {
        (people[0], "impossible_travel"): _impossible_travel(people[0], noon[people[0]]),
        (people[1], "guessed_password"): _guessed_password(people[1], noon[people[1]]),
        (people[2], "password_spray"): _password_spray(people[2], noon[people[2]], people[3:]),
        (SERVICE, "stolen_service_key"): _stolen_service_key(noon[SERVICE]),
    }
    events += (event for theirs in attacks.values() for event in theirs)
    added = pl.DataFrame(events, EVENT).with_columns(
        pl.col("failed").fill_null(False), zoned=True, id=pl.format(f"{seed}-cloud-{{}}", pl.int_range(pl.len()))
    )
    both = pl.concat([company.events, added]).sort("time", maintain_order=True)
    days = [(user, to_date(noon[user] // DAY_S), scenario) for user, scenario in attacks]
    malicious = pl.concat([company.malicious, pl.DataFrame(days, company.malicious.schema, orient="row")])
    return replace(company, events=both.with_columns(line=pl.int_range(1, pl.len() + 1)), malicious=malicious)


def _sign_in(user: str, time: int, **changes: Any) -> Event:
    own = {"user": user, "time": time, "action": "logon", "category": "remote"}
    return own | _OFFICE | {"device": f"laptop-{user}", "client": "Chrome on Windows"} | changes


def _reports(days: range) -> Iterator[Event]:
    for day in days:
        for hour in range(0, 24, 4):
            yield {
                "user": SERVICE,
                "time": day * DAY_S + hour * 3600,
                "action": "download",
                "target": f"reports/{hour}",
            }


def _twins(people: list[str], noon: dict[str, int], starts: pl.DataFrame) -> Iterator[Event]:
    """Two people use the company's VPN every day and a third begins to. A phone retries an old password."""
    *_, first, second, newcomer, forgetful = people
    for user in (first, second):
        yield from (_sign_in(user, time + 600, **_VPN) for time in starts.filter(user=user)["time"])
    yield _sign_in(newcomer, noon[newcomer], **_VPN)
    for attempt in range(12):
        yield _sign_in(forgetful, noon[forgetful] - 900 * attempt, device=None, client="Mail on iOS", failed=True)


def _impossible_travel(user: str, time: int) -> Iterator[Event]:
    yield _sign_in(user, time - 1500)
    yield _sign_in(user, time, **_STRANGER, address="203.0.113.10", country="BR")


def _guessed_password(user: str, time: int) -> Iterator[Event]:
    for attempt in range(80):
        yield _sign_in(user, time + 6 * attempt, **_STRANGER, address="203.0.113.20", failed=attempt < 79)


def _password_spray(user: str, time: int, others: list[str]) -> Iterator[Event]:
    for turn, account in enumerate([*others, user]):
        yield _sign_in(account, time + 40 * turn, **_STRANGER, address=SPRAYING_ADDRESS, failed=account != user)


def _stolen_service_key(time: int) -> Iterator[Event]:
    for number in range(40):
        secret = {"action": "privilege_use", "category": "secret", "target": f"vault/secret{number}"}
        yield {"user": SERVICE, "time": time + 5 * number, "address": "203.0.113.30"} | secret
