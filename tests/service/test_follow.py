import os
import shutil
import time

import pytest

from feditd.config import Site
from feditd.service.admin.rejects import read_rejected
from feditd.service.roles.follow import Follower
from tests.harness import SteppedSite
from tests.logs import event, jsonl

DAY = "2026-03-02"


def logons(*minutes):
    return jsonl(event("ana", f"{DAY} 09:{minute:02}") for minute in minutes)


class Following:
    def __init__(self, folder):
        self.log = folder / "auth.log"
        self.site = SteppedSite(folder / "data", site=Site(follow=[self.log]))
        self.restart()

    def restart(self):
        self.site.restart()
        self.follower = Follower(self.site.runtime, self.site.sink)

    def append(self, data):
        with self.log.open("ab") as file:
            file.write(data)

    def count(self):
        while self.follower.step():
            pass
        return self.site.day("ana", DAY).get("logon", 0)


@pytest.fixture
def following(tmp_path):
    following = Following(tmp_path)
    yield following
    following.site.close()


def test_lines_count_once_as_they_are_finished_and_across_restarts(following):
    assert following.count() == 0
    following.append(logons(0, 1) + b"broken\n" + logons(2)[:20])
    assert following.count() == 2

    following.restart()
    following.append(logons(2)[20:] + logons(2))
    assert following.count() == 4
    assert [line["line"] for line in read_rejected(following.site.runtime)] == [3]


def test_a_crash_before_the_place_is_saved_counts_nothing_twice(following, monkeypatch):
    following.append(logons(0, 1))
    with monkeypatch.context() as patch:
        patch.setattr("feditd.service.roles.follow.upsert", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            following.count()

    following.restart()
    following.append(logons(2))
    assert following.count() == 3


@pytest.mark.parametrize("rotate", [os.rename, shutil.copy])
def test_rotation_loses_and_repeats_nothing_even_while_stopped(following, rotate):
    following.append(b"time,user,action\n2026-03-02 09:00,ana,logon\n")
    assert following.count() == 1
    following.append(b"2026-03-02 09:01,ana,logon\n")
    rotate(following.log, f"{following.log}.1")
    following.log.write_bytes(b"time,user,action\n2026-03-02 09:02,ana,logon\n")

    following.restart()
    assert following.count() == 3


def test_files_rotated_before_following_began_are_left_alone(following):
    (old := following.log.with_name("auth.log.1")).write_bytes(logons(0))
    os.utime(old, (0, time.time() - 3600))

    assert following.count() == 0


def test_a_file_that_is_no_lines_of_text_is_reported(following):
    following.append(logons(0).decode().encode("utf-16"))

    assert (following.count(), following.count()) == (0, 0)
    assert ["feditd replay" in line["reason"] for line in read_rejected(following.site.runtime)] == [True]


def test_a_last_line_without_a_line_break_counts_once_the_file_is_still(following):
    following.append(logons(0, 1).rstrip())
    assert following.count() == 1

    os.utime(following.log, (0, time.time() - 3600))
    assert following.count() == 2


def test_chunks_and_endless_lines_keep_their_place(following, monkeypatch):
    monkeypatch.setattr("feditd.service.roles.follow._CHUNK_BYTES", 1000)
    following.append(logons(*range(40)) + b"x" * 9000 + b"\n" + logons(*range(40)))

    assert following.count() == 80
    assert [line["line"] for line in read_rejected(following.site.runtime)] == [41]


def test_a_flood_of_short_lines_is_taken_some_at_a_time(following, monkeypatch):
    monkeypatch.setattr("feditd.service.roles.follow._CHUNK_LINES", 100)
    following.append(logons(0) + b"x\n" * 250 + logons(1))

    following.follower.step()
    assert len(list(read_rejected(following.site.runtime))) == 99
    assert following.count() == 2
    assert [line["line"] for line in read_rejected(following.site.runtime)] == [*range(2, 252)]
