"""A release that adds a behaviour, run on what release 0.1.0 stored."""

import json
from contextlib import chdir, closing
from datetime import date, timedelta

import msgspec
import polars as pl
import pytest

from feditd.alerts.findings.rules import Rules
from feditd.config import Site
from feditd.config.alerts import RuleSettings
from feditd.config.runtime import ModelSettings
from feditd.dates import to_date
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import InputError
from feditd.service.admin.backups import restore
from feditd.service.runtime import Stores
from feditd.storage.encryption import Seal
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.sequencer.frames import FORMAT_VERSION, Frame
from feditd.stream.state import records
from feditd.stream.state.shard import read_peers
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER, VOCABULARY_VERSION, WITH_LEAD_UP
from tests.deploy.stored import PASSPHRASE, STORED, EmbeddedSite
from tests.deploy.test_stored_sites import Stored, verdicts
from tests.extended import run_extended
from tests.harness import SteppedSite
from tests.logs import night_leak
from tests.service.test_rebuild import finish

NEWER = VOCABULARY_VERSION + 1
# Everybody does this every day, so it would be everybody's first time.
DECLARATION = f"""Behaviour({len(BEHAVIOURS)}, "web_news", "web", "read the news", _visited("news"),
    since={NEWER}, remembers="subject", lead_up=LeadUp({len(WITH_LEAD_UP)}, new_objects=True),
    sites=WebCategory("news", "news", "s0.example s1.example"))"""
RULES = {
    "first": "web_news_first",
    "new": "web_news_new > 0",
    "more": "web_news > 2 * web_news_usual",
    "none": "web_news = 0 AND web_visit > 0",
}
WEEKDAYS = [str(day) for n in range(18) if (day := date(2026, 3, 4) + timedelta(n)).weekday() < 5]


def run_stored_site(folder, scorer, extended):
    """Open the embedded site, score its stored days again, and give it ordinary weeks and then a leak."""
    stored = Stored(STORED / "0.1.0" / "embedded", folder)
    rules = {name: RuleSettings(when=when) for name, when in RULES.items() if extended}
    settings = stored.site.model_copy(update={"rules": rules})
    restore(stored.folder / "site.backup", settings, Stores(folder / "data"), PASSPHRASE, ())
    with chdir(stored.folder), closing(EmbeddedSite(stored.now, folder / "data", scorer, settings)) as site:
        site.settle()
        before, (shard,) = verdicts(site), site.runtime.shards
        everything = {site.person(account): records.Pending(0, records.LAST_DAY) for account in stored.present}
        days, baselines, _ = shard.affected(everything)
        deviations = compare(days, baselines, read_peers([shard]))
        seen = {
            "snapshots": sorted(read_peers([shard]).digests({}).values()),
            "stored scores": scorer.score(deviations).tolist(),
            "stored matches": len(Rules(rules).match(deviations)),
        }

        for day in WEEKDAYS:
            site.send(one | {"time": one["time"].replace("2026-03-04", day)} for one in stored.usual_day())
            site.wait(3600)
            site.settle()
        scores = site.sign_in("analyst").read("scores", since=WEEKDAYS[0])
        days, baselines, _ = shard.affected(everything)
        last = days.only(days.keys().filter(day=pl.max("day"), person=site.person("ana")))
        news = compare(last, baselines, read_peers([shard])).behaviours.filter(behaviour=NUMBER.get("web_news", -1))
        share, _ = read_peers([shard]).usual(last.keys()["day"].to_numpy())
        seen |= {
            "no new findings": verdicts(site) == before,
            "later scores": {f"{one['person']} {one['day']}": one["score"] for one in scores},
            "layers": [one["layer"] for one in stored.answers["administrator"]["models"]["models"]
                       if {one["version"]} == {row["model"] for row in scores}],
            "news": news.select("count", "known", "share", "first_time", "not_own", "unsettled").rows(),
            "last behaviour's share at the site": float(share[0, -1]),
        }  # fmt: skip

        site.send(night_leak("cy@branch.example", WEEKDAYS[-1]))
        seen["leaks"] = [str(to_date(row.day)) for row in site.findings() if row.id not in before[0]]
    return seen


def count_older_frame(folder):
    """Return the vocabulary of a new day, and of the same day once a frame of release 0.1.0 is counted into it."""
    restore(STORED / "0.1.0" / "site.backup", Site(), Stores(folder / "framed"), PASSPHRASE, ())
    with closing(SteppedSite(folder / "framed")) as site:
        frame = Frame.from_bytes((STORED / "0.1.0" / "frame").read_bytes(), site.runtime.keys.seal("frames"))
        frame = Frame(frame.classified.with_columns(pl.col("day") + 7))  # to a day that is not stored
        key = frame.classified.select("person", "day").row(-1)
        site.send(night_leak("ana", str(to_date(key[1]))))
        (first,) = site.runtime.shards[0].fetch([key])
        site.sink.put({0: frame})
        (then,) = site.runtime.shards[0].fetch([key])
    return [records.decode_day(data).vocabulary for data in (first, then)]


def rebuild_site(folder, scorer):
    """Return on how many of Ana's days the new behaviour is known, before and after a rebuild."""
    stored, known = Stored(STORED / "0.1.0" / "embedded", folder / "again"), []
    with chdir(stored.folder), closing(EmbeddedSite(stored.now, folder / "data", scorer, stored.site)) as site:
        for step in (site.settle, lambda: finish(site)):
            step()
            days, _, _ = site.runtime.shards[0].affected({site.person("ana"): records.Pending(0, records.LAST_DAY)})
            news = days.cells.filter(vocabulary=VOCABULARY_VERSION, behaviour=NUMBER["web_news"])
            known.append(news["day"].n_unique())
    return known


def report(folder):
    scorer = Scorer(Model.load(), ModelSettings())
    added = run_stored_site(folder, scorer, extended=True)
    print(json.dumps([added, count_older_frame(folder), rebuild_site(folder / "plain", scorer)]))


def test_a_behaviour_is_added_in_one_declaration_and_runs_on_stored_data(tmp_path, starter):
    program = f"import pathlib, {__name__} as test; test.report(pathlib.Path.cwd())"
    plain = run_stored_site(tmp_path / "plain", starter, extended=False)
    added, vocabularies, rebuilt = json.loads(run_extended(tmp_path, [DECLARATION], program))

    assert added["news"] == [[2, len(WEEKDAYS) - 1, 1, 0, 0, 0]]
    assert added["last behaviour's share at the site"] > 0.75
    assert (added["no new findings"], added["layers"], added["leaks"]) == (True, ["personal"], WEEKDAYS[-1:])
    assert len(plain["stored scores"]) > 100
    assert len(plain["later scores"]) > 50
    for name in ("snapshots", "stored scores", "stored matches", "later scores"):
        assert added[name] == pytest.approx(plain[name], abs=1e-5), name
    assert vocabularies == [NEWER, 1]
    assert rebuilt == [0, len(WEEKDAYS)]


def test_whatever_a_newer_vocabulary_stored_is_refused():
    seal, baseline = Seal(bytes(32)), msgspec.msgpack.encode([NEWER])
    attempts = [
        lambda: Frame.from_bytes(seal.seal(msgspec.msgpack.encode([FORMAT_VERSION, NEWER])), seal),
        lambda: records.decode_progress(msgspec.msgpack.encode({"vocabulary": NEWER})),
        lambda: records.unpack_days(records.key_frame([(1, 1)]), [records.DayRecord(vocabulary=NEWER)]),
        lambda: records.unpack_site_counts([("1", bytes(8 * (NEWER + 2 * len(BEHAVIOURS) + 2)))]),
        lambda: Baselines.unpack(records.person_frame([1]), [baseline]),
    ]
    for attempt in attempts:
        with pytest.raises(InputError, match=r"vocabulary.*; upgrade"):
            attempt()
