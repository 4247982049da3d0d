"""The statistics of the simulator's single-source sites, beside those of real people's logs."""

import json

import polars as pl

from benchmarks.bench_real import REAL, SITE_FILE, SITES
from feditd.config import load_site
from feditd.simulator.workplace import simulate_workplace
from feditd.stream.days.corpus import Corpus
from feditd.stream.parsing.files import Logs

SIMULATED = range(40)
_c = pl.col
STATISTICS = {
    "objects a day, median": _c("objects").median(),
    "99.5th percentile over median": _c("objects").quantile(0.995) / _c("objects").median(),
    "events for each object": _c("count").sum() / _c("objects").sum(),
    "spread of a person's level": _c("spread").mean(),
    "active days in the last 126": _c("history").median(),
    "share new to the person": _c("new").sum() / _c("objects").sum(),
    "share idle for 30 dates": _c("idle_30").sum() / _c("objects").sum(),
    "days with an unusual hour": (_c("off_hours") > 0).mean(),
}


def statistics(corpus, planted=frozenset()):
    """Of people with some history, on days without planted misuse."""
    parts = []
    for share in corpus:
        found = corpus.compare(share)
        keys = zip(map(corpus.accounts.get, found.days["person"]), found.days["day"].cast(pl.Date), strict=True)
        clean = pl.Series([key not in planted for key in keys]).gather(found.behaviours["row"])
        parts.append(found.behaviours.filter(clean, _c("objects") > 0, _c("history") >= 20))
    return pl.concat(parts).select(**STATISTICS).cast(pl.Float64)


if __name__ == "__main__":
    site, rows, simulated = load_site(SITE_FILE), {}, []
    for name in SITES:
        labels = pl.read_csv(REAL / name / "labels.csv", try_parse_dates=True)
        with Corpus((batch.events for batch in Logs([REAL / name / "events.csv.gz"], site).batches()), site) as corpus:
            rows[name] = statistics(corpus, set(labels["user", "day"].iter_rows()))
    for company in map(simulate_workplace, SIMULATED):
        with Corpus([company.events], company.site) as corpus:
            simulated.append(statistics(corpus))
    rows |= {f"simulated {how}": getattr(pl.concat(simulated), how)() for how in ("min", "median", "max")}
    results = {name: {who: round(row[name].item(), 3) for who, row in rows.items()} for name in STATISTICS}
    for name, row in results.items():
        print(f"{name:32}", row)
    print(json.dumps(results))
