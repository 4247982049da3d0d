"""The company in which the stories are played: each on an account of its own, in the last two weeks."""

import random
from dataclasses import dataclass
from datetime import date, timedelta

from benchmarks.stories.attacks import ATTACKS
from benchmarks.stories.day import DOMAIN, Day, Logs
from benchmarks.stories.routines import OFFICE, administrator, designer, engineer, office, service, usual_place
from benchmarks.stories.twins import TWINS

_FIRST = date(2026, 1, 5)
_OTHERS = (*(office, office, designer, engineer) * 4, office, office, administrator, service)
_AWAY_BEFORE = ("dormant_account", "back_from_parental_leave")  # all their history is five months earlier
_NO_ROUTINE_THAT_DAY = ("dormant_account", "active_after_leaving")


@dataclass(frozen=True)
class Story:
    name: str
    user: str
    day: date


def write_company(folder, seed, others, weeks):
    """Write `logs/` and `site.toml`, and return the stories."""
    logs, stories = Logs(random.Random(seed)), []
    dates = [day for n in range(7 * weeks) if (day := _FIRST + timedelta(n)).weekday() < 5]
    cast = [(name, *story) for name, story in (ATTACKS | TWINS).items()]
    cast += [(None, _OTHERS[n % len(_OTHERS)], None) for n in range(others)]
    leavers = ["user,leaves"]
    for number, (name, routine, play) in enumerate(cast):
        user, on = f"{'svc-' * (routine is service)}{routine.__name__}{seed}-{number}", logs.rng.choice(dates[-10:])
        worked = [day for day in dates if day == on or routine is service or logs.rng.random() > 0.06]
        if name in _AWAY_BEFORE:
            worked = [day - timedelta(weeks=22) if day < on else day for day in worked]
        if name in _NO_ROUTINE_THAT_DAY:
            worked = [day for day in worked if day < on - timedelta(3)]
        if name == "active_after_leaving":
            leavers.append(f"{user},{worked[-1]}")
        for day in worked:
            today = usual_place(Day(logs, user, day, OFFICE))
            routine(today)
            if play and day == on:
                play(today)
        if name in _NO_ROUTINE_THAT_DAY:
            play(usual_place(Day(logs, user, on, OFFICE)))
        stories += [Story(name, user, on)] if name else []
    (folder / "logs").mkdir()
    logs.write(folder / "logs")
    (folder / "staff.csv").write_text("\n".join(leavers) + "\n")
    (folder / "site.toml").write_text(f'internal_domains = ["{DOMAIN}"]\ndirectory = "staff.csv"\n')
    return stories
