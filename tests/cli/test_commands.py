import json
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

from feditd.config import load_site
from feditd.dates import to_date
from feditd.detector.model.model import Model
from tests.harness import SteppedSite
from tests.logs import event, jsonl, night_leak, office_weeks, write_company


@pytest.fixture(scope="module")
def files(tmp_path_factory, company):
    return write_company(company, tmp_path_factory.mktemp("company"))


def test_help_imports_neither_torch_nor_polars():
    code = "import sys, feditd.cli; feditd.cli.app(['--help'], standalone_mode=False)"
    code += "; print({'torch', 'polars'} & {*sys.modules})"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_scan_writes_a_row_for_each_day_and_a_finding_for_each_flag(cli, files, tmp_path):
    logs, site, _ = files
    assert cli("scan", logs, "--site", site, "--scores", tmp_path / "s.csv", "--alerts", tmp_path / "a.jsonl")[0] == 0
    scores = pl.read_csv(tmp_path / "s.csv")
    alerts = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]

    assert scores.columns == ["user", "day", "score", "flagged"]
    assert not scores.select("user", "day").is_duplicated().any()
    flagged = {(one["user"], one["day"]) for one in alerts if one["flagged"]}
    assert flagged == set(scores.filter("flagged").select("user", "day").rows())
    assert alerts
    assert all(one["reasons"] and one["evidence"] for one in alerts)


def test_scan_runs_the_sites_rules_as_the_service_does_and_leaves_flagged_to_the_model(cli, tmp_path, starter):
    events, site = [*office_weeks("ana"), *night_leak("ana")], tmp_path / "site.toml"
    (tmp_path / "a.jsonl").write_bytes(jsonl(events))
    site.write_text('[rules.busy_friday]\nwhen = "web_visit >= 7 AND upload = 0 AND weekday = 5 AND NOT learning"\n')
    outputs = "--scores", tmp_path / "s.csv", "--alerts", tmp_path / "found.jsonl"
    cli("scan", tmp_path / "a.jsonl", "--site", site, *outputs)
    alerts = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]
    printed = cli("scan", tmp_path / "a.jsonl", "--site", site)[1]
    with closing(SteppedSite(tmp_path / "data", starter, load_site(site))) as service:
        service.send(events)
        served = {str(to_date(row.day)): (row.rules, [r["text"] for r in row.reasons]) for row in service.findings()}

    assert {one["day"]: (one["rules"], [r["text"] for r in one["reasons"]]) for one in alerts} == served
    assert [one["flagged"] for one in alerts] == [True, False, False, False]
    assert all(one["evidence"] for one in alerts)
    assert pl.read_csv(tmp_path / "s.csv").filter("flagged")["day"].to_list() == ["2026-03-02"]
    assert (printed.count("Rule: Busy friday"), printed.endswith("Rules flagged 3 more.\n")) == (3, True)


def test_scan_names_a_rule_that_cannot_run_before_it_reads_the_logs(cli, tmp_path):
    (tmp_path / "site.toml").write_text('rules.typo.when = "uplod > 1"')

    status, _, error = cli("scan", tmp_path / "absent", "--site", tmp_path / "site.toml")

    assert (status, error) == (2, "error: rules.typo.when: there is no column 'uplod'\n")


def test_scan_imports_no_database_library():
    code = "import sys, feditd.cli.inputs, feditd.alerts.findings.scan; print('sqlalchemy' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_scanning_some_users_changes_none_of_their_scores(cli, files, tmp_path, company):
    logs, site, _ = files
    user = company.events["user"][0]
    (tmp_path / "users.txt").write_text(f"\n{user.upper()}\r\n")
    cli("scan", logs, "--site", site, "--scores", tmp_path / "all.csv")
    cli("scan", logs, "--site", site, "--scores", tmp_path / "one.csv", "--users", tmp_path / "users.txt")

    expected = pl.read_csv(tmp_path / "all.csv").filter(user=user)["score"].to_list()
    assert pl.read_csv(tmp_path / "one.csv")["score"].to_list() == pytest.approx(expected, abs=1e-5)


def test_an_account_is_no_formula_in_the_scores(cli, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl([event("=1+1", "2026-03-02 09:00")]))
    cli("scan", tmp_path / "a.jsonl", "--scores", tmp_path / "s.csv")

    assert pl.read_csv(tmp_path / "s.csv")["user"].to_list() == ["'=1+1"]


def test_the_same_seed_trains_the_same_model_and_evaluate_judges_it(cli, files, tmp_path):
    logs, site, labels = files
    for name in "ab":
        assert cli("train", logs, "--site", site, "--labels", labels, "--out", tmp_path / name, "--steps", 8)[0] == 0
    hostile = tmp_path / "labels.csv"
    pl.read_csv(labels).with_columns(scenario=pl.lit("<script>[bold]")).write_csv(hostile)
    status, printed, _ = cli(
        "evaluate",
        logs,
        "--site",
        site,
        "--labels",
        hostile,
        "--model",
        tmp_path / "a",
        "--report",
        tmp_path / "r.html",
    )
    report = (tmp_path / "r.html").read_text()

    assert Model.load(tmp_path / "a").version == Model.load(tmp_path / "b").version != Model.load().version
    assert (status, "average precision" in printed, "<script>[bold]" in printed) == (0, True, True)
    assert report.count("<svg") == 3
    assert not any(text in report for text in ("<script", "src=", "href="))


def test_personalise_without_labels_writes_only_what_passed_the_gate(cli, files, tmp_path):
    logs, site, _ = files
    status, printed, _ = cli("personalise", logs, "--site", site, "--out", tmp_path, "--lambda", 1)

    assert (status, "flag rate: not run" in printed, "labels agreed with" in printed) == (0, True, False)
    assert Model.load(tmp_path).card.layer == "starter"


@pytest.mark.parametrize(
    ("arguments", "site", "message"),
    [
        ("scan LOGS --model .", "", "is no model: model.json"),
        ("scan LOGS --scores LOGS", "", "is among the logs to read"),
        ("scan LOGS --scores nowhere/s.csv", "", "its folder does not exist"),
        ("scan LOGS", "timezon = 'UTC'", "unknown key 'timezon'"),
        ("scan LOGS", "[kafka]\nshard = 2", "unknown key 'kafka.shard'"),
        ("scan LOGS", "timezone = 'Mars/Olympus'", "timezone: 'Mars/Olympus' is not a time zone"),
        ("scan LOGS", "timezone = ", "is not TOML"),
        ("train LOGS --labels LABELS --out m", "", "needs both malicious and other days"),
        ("evaluate LOGS --labels LABELS", "", "no day of these logs is labelled malicious"),
        ("personalise LOGS --out m", "", "needs at least 100 days"),
        ("serve --kafka 127.0.0.1:1", "", "needs all of --kafka, --redis and --database"),
        ("serve --role scorer", "", "--role is for a cluster"),
        ("replay LOGS --to ftp://127.0.0.1", "", "--to is neither"),
    ],
)
def test_bad_usage_exits_2_with_one_line(cli, tmp_path, monkeypatch, arguments, site, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "LOGS").write_bytes(jsonl([event("ana", "2026-03-02 09:00")]))
    (tmp_path / "LABELS").write_text("user,day,label\nbo,2026-03-02,1\n")
    (tmp_path / "site.toml").write_text(site)
    status, _, error = cli(*arguments.split(), "--site", "site.toml")

    assert (status, error.count("\n"), error[:7]) == (2, 1, "error: ")
    assert message in error
