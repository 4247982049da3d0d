"""`feditd scan` of CERT-format files, whole process, beside Polars reading them and counting by user and day."""

import argparse
import json
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import crowd
from benchmarks.processes import measure
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.simulator import Plan

BASELINE = """
import sys, pathlib, polars as pl
files = [pl.scan_csv(path, infer_schema=False) for path in pathlib.Path(sys.argv[1]).iterdir()]
pl.concat(file.select("user", pl.col("date").str.head(10)) for file in files).group_by("user", "date").len().collect()
"""
_SESSION = {"logon": "Logon", "logoff": "Logoff", "drive_connect": "Connect", "drive_disconnect": "Disconnect"}
_activity = pl.col("action").cast(pl.String).replace(_SESSION)
_content = pl.lit("words that stand for the content which the released files hold and which is never read " * 2)
FILES = {
    "logon.csv": (["logon", "logoff"], {"activity": _activity}),
    "device.csv": (["drive_connect", "drive_disconnect"], {"activity": _activity}),
    "http.csv": (["web_visit"], {"url": pl.format("{}page/{}.html", "target", "line"), "content": _content}),
    "file.csv": (["file_copy"], {"filename": "target", "content": _content}),
    "email.csv": (
        ["mail_send"],
        {"to": "target", "cc": pl.lit(None), "bcc": pl.lit(None), "from": pl.format("{}@corp.example", "user")}
        | {"size": "size", "attachments": "attachments", "content": _content},
    ),
}


def write_logs(folder, events, wanted):
    events = events.filter(pl.col("action").is_in([action for actions, _ in FILES.values() for action in actions]))
    copies = max(round(wanted / events.height), 1)
    for name, (actions, columns) in FILES.items():
        with (folder / name).open("wb") as file:
            for at, part in enumerate(events.filter(pl.col("action").is_in(actions)).iter_slices(500_000 // copies)):
                date = pl.from_epoch("time").dt.to_string("%m/%d/%Y %H:%M:%S")
                rows = crowd.multiplied(part.with_columns(date=date), copies).select(
                    "id", "date", "user", pc="host", **columns
                )
                rows.write_csv(file, include_header=at == 0)
    return events.height * copies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--longer", type=int, default=1, help="times the days and the events; 10 takes 35 GB of disk")
    parser.add_argument("--seed", type=int, default=8201)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs, site_file, scores = Path(scratch, "logs"), Path(scratch, "site.toml"), Path(scratch, "scores.csv")
        logs.mkdir()
        site, company = crowd.company_of(Plan(arguments.seed, days=arguments.days * arguments.longer, volume=2))
        site_file.write_text(crowd.site_text(site))
        count = write_logs(logs, company, arguments.events * arguments.longer)
        del company
        Scorer(Model.load(), site.model)  # or a machine's very first scan would also download and trace the backbone
        baseline = measure("-c", BASELINE, logs)
        scan = measure("-m", "feditd", "scan", logs, "--site", site_file, "--scores", scores)
        days = pl.scan_csv(scores).select(pl.len()).collect().item()
    found = {"events": count, "days": days, "seconds": scan.seconds, "baseline_seconds": baseline.seconds}
    found |= {"cpu_seconds": scan.cpu_seconds, "baseline_cpu_seconds": baseline.cpu_seconds}
    print(
        json.dumps(found | {"times_baseline": round(scan.seconds / baseline.seconds, 1), "memory_mb": scan.memory_mb})
    )
