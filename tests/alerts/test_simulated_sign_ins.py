from datetime import date

from feditd.simulator import Plan, simulate
from feditd.simulator.sign_in_attacks import SPRAYING_ADDRESS, with_sign_in_attacks
from tests.sign_ins import scanned

RULES = {
    "impossible_travel": "impossible_travel",
    "guessed_password": "guessed_password",
    "password_spray": "entered_by_spray",
    "stolen_service_key": "many_secrets_read",
}


def test_rules_find_the_staged_sign_in_attacks_and_nothing_in_their_twins(starter):
    plain = simulate(Plan(seed=3, people=12, days=35, insiders=0, volume=0.2))
    company = with_sign_in_attacks(plain, 3, date(2025, 2, 3), date(2025, 2, 7))
    before, after = (scanned(one.events, starter, one.site) for one in (plain, company))
    staged = {(user, str(day)): RULES[scenario] for user, day, scenario in company.malicious.iter_rows()}

    assert sorted(staged.values()) == sorted(RULES.values())
    assert all(rule in after[key] for key, rule in staged.items())
    assert [subject for subject, _ in after.keys() - before.keys() - staged.keys()] == [SPRAYING_ADDRESS]
