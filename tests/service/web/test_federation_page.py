"""A member reads each round's outcome and cause in the console, the API and the command."""

import sqlalchemy as sa
from playwright.sync_api import expect

from feditd.federation.site.rounds import Caught, Gain, memberships, record_gain, rounds
from tests.service.web.browser import HOSTILE, photograph


def test_each_round_is_explained_alike_everywhere(console, browse, cli):
    caught = (Caught(planted_cases=cases, malicious_days=days) for cases, days in ((50, 9), (40, 8), (35, 4), (30, 3)))
    gain = Gain(days=1200, **dict(zip(("of", "received", "active", "starter"), caught, strict=True)))
    joined = {"name": "bank-a", "address": "127.0.0.1:8471", "noise": 0, "invitation": "", "fault": "", "notice": ""}
    agreed = {"outcome": "agreed", "sites": 3, "weight": 5, "model": "abc", "adoption": "refused"}
    history = [
        {"outcome": "sent"},
        {"outcome": "failed", "detail": f"1 of 3 sites contributed {HOSTILE}\x1b"},
        agreed | {"adoption_reason": "Model def, made from it, failed the gate."},
        {"outcome": "sent"},
    ]
    with console.runtime.database.write() as connection:
        shared = {"task": "days", "mode": "ckks"}
        connection.execute(sa.insert(memberships), joined | shared)
        for number, row in enumerate(history, 1):
            place = {"federation": "f", "round": number, "at": number, "bytes_sent": 1, "bytes_received": 1}
            connection.execute(sa.insert(rounds), {"detail": ""} | place | shared | row)
        record_gain(connection, "abc", gain)
    page = browse(console.hire("sam"), "/federation")
    photograph(page, "federation")
    listed = console.session("sam").get("models/federation").json()[0]["rounds"]
    printed = cli("federation", "status", "--data", console.stores.data)[1]

    assert [entry["outcome"] for entry in listed] == ["sent", "agreed", "failed", "unknown"]
    assert "\x1b" not in printed
    for words in (
        "This site did not hear how the round ended",
        f"The round failed, and the last model stays: 1 of 3 sites contributed {HOSTILE[:12]}",
        "Model def, made from it, failed the gate.",
        "it catches 40 of 50 planted cases (the model then in use 35, the starter 30) and 8 of 9 days labelled",
        "This site sent its update, and waits for the others.",
    ):
        expect(page.locator("#federation")).to_contain_text(words)
        assert words in " ".join(printed.split())
        assert words in str(listed)
