"""A large site for the console, made quickly: one company goes through the service, and its rows are then copied.

Each copy of a person has their own id, key and sealed chunks, so every table is as large and as slow as a real one.
"""

import random

import sqlalchemy as sa

from benchmarks.archived_site import FIRST_MONDAY, WEEK_S, ArchivedSite
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.scores import scores
from feditd.alerts.incidents.incidents import closings, history, incidents
from feditd.alerts.incidents.risk import POINTS, SEVERITIES, to_rank
from feditd.dates import DAY_S, day_at
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.service.monitoring.status import read_status
from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.storage.database import in_chunks, insert_columns
from feditd.stream.archive.chunks import Chunk
from feditd.stream.archive.events import chunks, store_chunks
from feditd.stream.archive.index import Entry, chunk_index
from feditd.stream.state.archive import days

_HOT_BATCH_EVENTS = 500  # a second's worth
_HOT_EVENTS = 200_000


class ConsoleSite(ArchivedSite):
    def fill(self, events, weeks):
        """Count, archive and score some weeks of one company."""
        self.weeks, end = weeks, FIRST_MONDAY + weeks * WEEK_S
        for monday in range(FIRST_MONDAY, end, WEEK_S):
            self.backfill(events.between(monday, monday + WEEK_S, 1))
        self.rest()
        self.runtime.registry.adopt(model := Model.load())
        scorer = ScorerWorker(self.runtime, Scorer(model, self.runtime.site.model), [])
        while not read_status(self.runtime).settled:
            self.now += 2
            self.sequencer.tick()
            scorer.step()
        self.last_day = day_at(end) - 1

    def copy_people(self, total):
        """Copy the company until the archive has `total` events. Return how many companies that makes."""
        runtime, c = self.runtime, chunks.c
        whole = sa.select(chunks, *chunk_index.c["counts", "hashes"]).join(chunk_index).order_by(c.day, c.person)
        with runtime.database.read() as connection:
            rows = connection.execute(whole).all()
        seals = runtime.people.seals({row.person for row in rows})
        copies = range(1, -(-total // self.sent))
        names = {old: [f"{name[:-2]}-{copy}" for copy in copies] for old, name in runtime.people.names(seals).items()}
        ids = {old: list(map(runtime.identities.person, theirs)) for old, theirs in names.items()}
        runtime.people.enrol({new: name for old in ids for new, name in zip(ids[old], names[old], strict=True)})
        new_seals = runtime.people.seals([new for theirs in ids.values() for new in theirs])
        for some in in_chunks(rows, 1000):
            made = []
            for _, old, *head, data, counts, hashes in some:
                plain, entry = seals[old].open(data), Entry(counts, hashes)
                made += [Chunk(new, *head, new_seals[new].seal(plain), entry) for new in ids[old]]
            with runtime.database.write() as connection:
                store_chunks(connection, made)
        pairs = [{"of": old, "person": new} for old, theirs in ids.items() for new in theirs]
        for table in (days, scores):
            self._copy(table, "person", pairs, "day", "person")
        return len(copies) + 1

    def copy_incidents(self, total):
        """Copy the company's incidents to made-up people, each with two findings and two lines of history."""
        chance, runtime = random.Random(0), self.runtime
        with runtime.database.read() as connection:
            real, found = (connection.scalars(sa.select(table.c.id)).all() for table in (incidents, findings))
        rows, names = {incidents: [], findings: [], history: [], closings: []}, {}
        for number in sorted({*range(10**7, 10**7 + total)} - {*real})[: total - len(real)]:
            names[person := chance.getrandbits(63)] = f"person-{number}"
            (severity,) = chance.choices(SEVERITIES, (50, 30, 15, 5))
            at = FIRST_MONDAY + chance.uniform(DAY_S, self.weeks * WEEK_S)
            closed_at = at + chance.uniform(0, DAY_S) if chance.random() < 0.2 else None
            resolution = closed_at and chance.choice(["benign", "benign", "confirmed", "inconclusive"])
            row = {"of": chance.choice(real), "id": number, "person": person, "severity": severity, "opened_at": at}
            row |= {"rank": to_rank(POINTS[severity], at), "assignee": chance.choice([None, "analyst"])}
            row |= {"status": "closed" if closed_at else "open", "resolution": resolution, "closed_at": closed_at}
            rows[incidents].append(row)
            rows[closings] += [(number, person, resolution, severity, at, closed_at)] if closed_at else []
            for day in (day_at(at) - 1, day_at(at)):
                own = {"id": finding_id(person, day), "person": person, "day": day, "incident": number}
                rows[findings].append({"of": chance.choice(found), **own, "dismissed": resolution == "benign"})
                rows[history].append((number, at, "analyst", "took it"))
        runtime.people.enrol_temporary(names)
        self._copy(incidents, "id", rows[incidents], "opened_at")
        with runtime.database.write() as connection:  # no page reads these inputs of the model, which are gigabytes
            connection.execute(sa.update(findings).values(raised_on={}))
        self._copy(findings, "id", rows[findings], "day")
        with runtime.database.write() as connection:
            insert_columns(connection, history, ["incident", "at", "actor", "what"], rows[history])
            insert_columns(connection, closings, closings.c.keys()[1:], rows[closings])

    def send_today(self, events, copies):
        """Leave a day's events in hot state, as between two checkpoints."""
        monday = FIRST_MONDAY + self.weeks * WEEK_S
        for batch in events.between(monday, monday + DAY_S, copies).head(_HOT_EVENTS).iter_slices(_HOT_BATCH_EVENTS):
            self.send(batch)

    def _copy(self, table, key, changes, *order):
        """For each of `changes`, copy the rows whose `key` is its `of`, with the columns that it gives."""
        if not changes:
            return
        columns = (
            sa.Column(name, table.c[key if name == "of" else name].type, index=name == "of") for name in changes[0]
        )
        changed = sa.Table(f"changed_{table.name}", sa.MetaData(), *columns)
        copied = {column.name: changed.c.get(column.name, column) for column in table.c}
        query = sa.select(*copied.values()).join_from(table, changed, table.c[key] == changed.c.of)
        with self.runtime.database.write() as connection:
            changed.create(connection)
            insert_columns(connection, changed, changed.c.keys(), [tuple(change.values()) for change in changes])
            connection.execute(sa.insert(table).from_select(list(copied), query.order_by(*map(copied.get, order))))
            changed.drop(connection)
