"""What some logs hold, for `feditd check`."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl

from feditd.stream.corpus import Corpus
from feditd.stream.reading.files import Logs


def survey(corpus: Corpus, logs: Logs) -> dict[str, Any]:
    """`events` leaves out duplicates. `first` and `last` are on the wall clock of the person concerned."""
    midnight = pl.col("day").cast(pl.Int64) * 86_400
    spans = [
        s.days.cells.select((midnight + pl.col("first")).min(), last=(midnight + pl.col("last")).max()).row(0)
        for s in corpus
    ]
    times = [datetime(1970, 1, 1) + timedelta(seconds=second) for span in spans for second in span]
    return {
        "events": corpus.actions.total(),
        "ignored": sum(report.ignored for report in logs.reports),
        "duplicates": corpus.duplicates,
        "rejected": sum(report.rejected for report in logs.reports),
        "users": len(corpus.accounts),
        "first": min(times).isoformat() if times else None,
        "last": max(times).isoformat() if times else None,
        "actions": dict(sorted(corpus.actions.items(), key=lambda pair: (-pair[1], pair[0]))),
        "files": [
            {
                "path": str(report.path),
                "formats": sorted(report.formats),
                "events": report.events,
                "ignored": report.ignored,
                "rejected": report.rejected,
                "skipped": report.skipped,
            }
            for report in logs.reports
        ],
    }
