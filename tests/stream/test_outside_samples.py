"""Real logs, against what Elastic's Beats and the OCSF project made of them, and CERT as it was released."""

import json
from datetime import UTC, datetime

import pytest

from feditd.config import Site
from feditd.stream.events import Batch
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.files import Logs

name_of = Identities(Site()).name

# The deliberate differences. Elastic keeps every record; feditd ignores these, and says so.
IGNORED = {
    "a service account",  # system, application and DLP policy records, and sign-ins that Microsoft gives to "Unknown"
    "a machine account",
    "a service or a scheduled task",
    "an account that does not exist",  # or anyone who tries names at sshd would become a person
    "a prompt during a sign-in",
    "names no account",  # requests that Squid refused before authentication
    "names no activity",  # ip-formats.log has no Operation
}
NOT_COUNTED = {
    "cloudtrail": {"digest", "AwsCloudTrailInsight"},
    "google-workspace": {
        *("approval_canceled", "approval_comment_added", "approval_requested", "approval_reviewer_responded"),
        *("add_lock", "remove_lock", "sheets_import_range", "sheets_import_range_access_change"),
        # Google's own warnings about an account, which are not that person's acts.
        *("suspicious_login", "suspicious_login_less_secure_app", "suspicious_programmatic_login"),
        *("account_disabled_password_leak", "account_disabled_generic", "account_disabled_spamming"),
        *("account_disabled_spamming_through_relay", "account_disabled_hijacked", "gov_attack_warning"),
    },
    # The other lines of a logon or a sudo command, and tools that do not say who ran them.
    "linux-auth": {
        f"{program} message"
        for program in "sshd sudo su CRON pam system groupadd useradd usermod chfn chage".split()  # noqa: SIM905
    },
    "microsoft-365": {"Update StsRefreshTokenValidFrom Timestamp", "TeamCreated"},
    "okta": {"policy.evaluate_sign_on"},
}
# Elastic calls Google's "Challenge Passed." a failure.
OTHER_OUTCOME = {
    "google-workspace": [("login-test.json.log", 11), ("login-test.json.log", 12)],
}
USER_FIELDS = ("user.name", "source.user.email", "okta.actor.alternate_id")


def read_file(path):
    return Batch.join(list(Logs([path], Site()).batches()))


def differences(event, theirs):
    if "@timestamp" in theirs and event["time"] != int(datetime.fromisoformat(theirs["@timestamp"]).timestamp()):
        yield "time"
    stamp = theirs.get("system.auth.timestamp")
    if stamp and stamp.split() != datetime.fromtimestamp(event["time"], UTC).strftime("%b %e %H:%M:%S").split():
        yield "time"
    user = next((theirs[field] for field in USER_FIELDS if theirs.get(field)), None)
    if user and name_of(user) != name_of(event["user"]):
        yield "user"
    if theirs.get("event.outcome") in ("success", "failure") and event["failed"] != (
        theirs["event.outcome"] == "failure"
    ):
        yield "outcome"


@pytest.mark.parametrize(
    "folder", ["cloudtrail", "entra-signin", "google-workspace", "linux-auth", "microsoft-365", "okta", "squid"]
)
def test_time_user_and_outcome_agree_with_elastic(outside_data, folder):
    compared, different = 0, []
    for path in sorted((outside_data / "logs" / folder).glob("*.log")):
        batch, raw = read_file(path), path.read_bytes()
        events = {event["line"]: event for event in batch.events.to_dicts()}
        assert batch.rejected.is_empty()
        assert {*batch.ignored["reason"]} <= IGNORED | {
            f"'{kind}' is not an activity that is counted" for kind in NOT_COUNTED.get(folder, ())
        }
        for theirs in json.loads(path.with_name(f"{path.name}-expected.json").read_text()):
            if event := events.get(line := raw.count(b"\n", 0, theirs["log.offset"]) + 1):
                compared += 1
                different += [(path.name, line, what) for what in differences(event, theirs)]

    assert compared or folder == "entra-signin"  # whose records are all prompts
    assert different == [(*place, "outcome") for place in OTHER_OUTCOME.get(folder, ())]


@pytest.mark.parametrize("folder", ["cloudtrail", "entra-signin", "google-workspace", "microsoft-365", "okta", "squid"])
def test_elastic_output_read_as_ecs_gives_the_same_acts_as_the_raw_log(outside_data, folder):
    def classified(path):
        events = read_file(path).events.select("time", "user", "action")
        return [(time, name_of(user), action) for time, user, action in events.iter_rows()]

    for path in (outside_data / "logs" / folder).glob("*.log"):
        assert classified(path.with_name(f"{path.name}-expected.json")) == classified(path), path.name


def test_winlogbeat_output_agrees_with_its_own_ecs_fields(outside_data):
    compared = 0
    for path in (outside_data / "logs").glob("ecs-*/*.json"):
        batch = read_file(path)
        starts = sorted([*batch.events["line"], *batch.ignored["line"]])
        records = dict(zip(starts, json.loads(path.read_text()), strict=True))
        for event in batch.events.to_dicts():
            record = records[event["line"]]
            theirs = {"@timestamp": record["@timestamp"], "user.name": record.get("user", {}).get("name")}
            assert not [*differences(event, theirs | {"event.outcome": record["event"].get("outcome")})], path.name
            compared += 1
    assert compared > 20


def test_evtx_as_json_keeps_people_and_leaves_out_the_machine(outside_data):
    batch = read_file(outside_data / "logs" / "windows-security" / "security.ndjson")

    assert batch.events.height + batch.ignored.height == 800
    assert {*batch.events["user"]} == {"fsir"}
    assert {"logon", "logoff", "privilege_use", "account_change"} <= {*batch.events["action"]}


def test_ocsf_agrees_with_the_raw_record_it_was_made_from(outside_data):
    compared = 0
    for raw in (outside_data / "logs" / "ocsf").rglob("*.raw"):
        # One is invalid JSON at its source, flows are not events, and a lockout is not the act of its account.
        if "v1.5.0" not in raw.parts and "Zeek" not in raw.parts and raw.stem != "account_change":
            (ours,), (theirs,) = (read_file(path).events.to_dicts() for path in (raw, raw.with_suffix(".ocsf")))
            assert (ours["action"], ours["failed"]) == (theirs["action"], theirs["failed"])
            assert name_of(ours["user"]) == name_of(theirs["user"])
            assert ours["time"] == theirs["time"]
            compared += 1
    assert compared == 6


@pytest.mark.parametrize("code", ["4624", "4625", "4663", "4688"])
def test_a_windows_event_as_splunk_words_it_agrees_with_its_ocsf(outside_data, code):
    folder = outside_data / "logs" / "ocsf" / "Microsoft" / "Windows_Events" / code
    ours, theirs = (read_file(folder / f"{code}_0.{suffix}") for suffix in ("event", "json"))

    assert ours.events["action", "failed", "target"].equals(theirs.events["action", "failed", "target"])
    assert [*map(name_of, ours.events["user"])] == [*map(name_of, theirs.events["user"])]
    assert ours.ignored["reason"].equals(theirs.ignored["reason"])


@pytest.mark.parametrize("release", ["r4.2", "r5.2", "r6.2"])
def test_every_row_of_each_cert_release_is_an_event(outside_data, release):
    logs = Logs([outside_data / "cert-formats" / release], Site())
    events = Batch.join(list(logs.batches())).events

    for report in logs.reports:
        rows = len(report.path.read_text().splitlines()) - 1
        assert (report.events, report.rejected) == (0 if report.path.stem == "psychometric" else rows, 0)
    assert {"logon", "drive_connect", "web_visit"} <= {*events["action"]}
    assert datetime.fromtimestamp(events["time"].min(), UTC).date().isoformat() == "2010-01-02"
