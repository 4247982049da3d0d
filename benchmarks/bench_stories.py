"""Attacks and their innocent twins in vendors' own formats, among people with history, through `feditd scan`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl

from benchmarks.stories.attacks import ATTACKS
from benchmarks.stories.company import write_company
from benchmarks.stories.day import DOMAIN
from benchmarks.stories.twins import TWINS


def scan(folder):
    """Return how many days were scored, and what raised each finding, by its account, or else its kind, and date."""
    scores, alerts = folder / "scores.csv", folder / "alerts.jsonl"
    command = "scan", folder / "logs", "--site", folder / "site.toml", "--scores", scores, "--alerts", alerts
    subprocess.run([sys.executable, "-m", "feditd", *command], check=True, stdout=subprocess.DEVNULL)
    found = {}
    for finding in map(json.loads, alerts.read_text().splitlines()):
        subject = finding.get("user", finding["kind"]).removesuffix(f"@{DOMAIN}")
        found[subject, finding["day"]] = ["model"] * finding["flagged"] + [rule["name"] for rule in finding["rules"]]
    return pl.read_csv(scores).height, found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--others", type=int, default=100, help="accounts without a story")
    parser.add_argument("--weeks", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        stories = write_company(Path(scratch), arguments.seed, arguments.others, arguments.weeks)
        days, found = scan(Path(scratch))
    raised = {story.name: found.pop((story.user, str(story.day)), []) for story in stories}
    sprays = [found.pop(("address", str(story.day)), None) for story in stories if "spray" in story.name]
    for name, causes in raised.items():
        print(f"{'attack' if name in ATTACKS else 'twin':8}{name:42}{', '.join(causes) or '-'}")
    print("on other days:", dict(Counter(cause for causes in found.values() for cause in causes).most_common()))
    caught, other_days = sum(bool(raised[name]) for name in ATTACKS), days - len(stories)
    figures = {"stories": len(ATTACKS), "caught": caught, "caught_share": round(caught / len(ATTACKS), 3)}
    figures |= {"twins": len(TWINS), "twins_flagged": sum(bool(raised[name]) for name in TWINS)}
    figures |= {"sprays_found": sum(map(bool, sprays)), "other_days": other_days, "other_days_flagged": len(found)}
    print(json.dumps(figures | {"other_days_share": round(len(found) / other_days, 5)}))
