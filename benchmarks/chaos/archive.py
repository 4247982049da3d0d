"""How a site's event archive differs from the events that it was sent."""

from collections import Counter

import sqlalchemy as sa

from feditd.stream.archive.events import chunks
from feditd.stream.days.classifier import LOGGED
from feditd.stream.state.records import LAST_DAY

_SHOWN = 5


def compare_archive(runtime, events):
    """`events` has each event once. Each must be kept once, under its person, with every field as it was logged."""
    people = {user: runtime.identities.person(user) for user in events["user"].unique()}
    sent = Counter(zip(map(people.get, events["user"]), events[LOGGED.names()].iter_rows(), strict=True))
    with runtime.database.read() as connection:
        archived = connection.scalars(sa.select(chunks.c.person).distinct()).all()
    kept = Counter(
        (person, event)
        for person in {*people.values(), *archived}
        for day in runtime.events.days(person, 0, LAST_DAY)
        for event in day[LOGGED.names()].iter_rows()
    )
    missing, extra = sent - kept, kept - sent
    for wrong in list(missing + extra)[:_SHOWN]:
        print(f"{wrong[1]}: sent {sent[wrong]}, archived {kept[wrong]}", flush=True)
    return {"events_missing": missing.total(), "events_extra": extra.total()}
