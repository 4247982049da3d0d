from datetime import date, timedelta

from feditd.dates import to_day
from feditd.service.roles.housekeeping.leavers import leavers
from tests.service.web.site import DAY_S

LEAVING = {"ana": date(2027, 1, 1), "bo": date(2027, 2, 17), "cy": date(2027, 3, 31), "di": date(2027, 12, 31)}


def test_the_list_covers_each_leaver_without_telling_their_date(open_console, tmp_path):
    rows = "".join(f"{name},{day}\n" for name, day in LEAVING.items())
    (tmp_path / "people.csv").write_text(f"user,leaving_date\n{rows}")
    console = open_console(directory=tmp_path / "people.csv")
    days = [date(2026, 9, 1) + timedelta(later) for later in range(550)]
    listed = {day: leavers(console.runtime, to_day(day) * DAY_S) for day in days}
    spans = {name: [day for day in days if console.person(name) in listed[day]] for name in LEAVING}

    assert spans["ana"] == spans["bo"] == spans["cy"]
    for name, day in LEAVING.items():
        assert spans[name][0] <= day - timedelta(60)
        assert spans[name][-1] >= day + timedelta(29)
        assert len(spans[name]) <= 60 + 92 + 30
    console.sweep()
    assert [entry["expires_at"] for entry in console.hire("sam").read("watchlists")] == [None] * 3
    assert "some time after they leave" in console.session("sam").get("/watchlists").text
