"""How a site's stored counts differ from a plain count of the events that it was sent."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from feditd.dates import to_date
from feditd.stream.state.archive import days
from feditd.stream.state.records import decode_day, key_frame, parse_hot_key, unpack_days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

_SHOWN = 5


def compare_counts(runtime, events):
    """`events` has each event once. Counts are by person, local date, behaviour and hour."""
    expected, stored = _count(runtime, events), _stored(runtime)
    wrong = (expected - stored) + (stored - expected)
    for cell in list(wrong)[:_SHOWN]:
        print(f"{runtime.people.name(cell[0])}, {cell[1:]}: sent {expected[cell]}, counted {stored[cell]}", flush=True)
    print(f"compared {len(expected)} counts; {events['id'].null_count()} events have no id", flush=True)
    return {"counts_missing": (expected - stored).total(), "counts_extra": (stored - expected).total()}


def _count(runtime, events):
    """Only whose an event is, and which behaviours it shows, are asked of feditd: neither depends on other events."""
    site, classified = runtime.site, runtime.intake.classifier.classify(events)[0]
    zones = {user: person.timezone for user, person in site.people.items()}
    alike = Counter()
    for user, time, person, shown in zip(
        events["user"], events["time"], classified["person"], classified["behaviours"], strict=True
    ):
        local = datetime.fromtimestamp(time, ZoneInfo(zones.get(user) or site.timezone))
        alike[person, str(local.date()), shown, local.hour] += 1
    counts = Counter()
    for (person, day, shown, hour), count in alike.items():
        counts.update({(person, day, BEHAVIOURS[number].name, hour): count for number in shown})
    return counts


def stored_cells(runtime):
    """Hot state is read first, since a day leaves it only once it is in the archive."""
    hot = [entry for shard in runtime.shards for entry in runtime.state.read_all(shard.number, "days").items()]
    with runtime.database.read() as connection:
        archived = connection.execute(sa.select(days.c.person, days.c.day, days.c.record)).all()
    records = {(person, day): data for person, day, data in archived} | {parse_hot_key(key): data for key, data in hot}
    return unpack_days(key_frame(records), list(map(decode_day, records.values()))).cells


def _stored(runtime):
    rows = stored_cells(runtime).select("person", "day", "behaviour", "hour", "count").iter_rows()
    return Counter({(p, str(to_date(day)), BEHAVIOURS[n].name, hour): count for p, day, n, hour, count in rows})
