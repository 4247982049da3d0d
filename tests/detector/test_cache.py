import pytest
from polars.testing import assert_frame_equal

from feditd.detector.cache import CachedFile
from feditd.detector.training import simulated


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("feditd.detector.cache.HF_ASSETS_CACHE", tmp_path)
    return tmp_path / "feditd"


def test_a_file_with_a_changed_byte_is_not_read(folder):
    (file := CachedFile("kind", "stamp", "name")).write(b"content")
    assert file.read() == b"content"

    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes().replace(b"content", b"contest"))
    assert file.read() is None


def test_a_new_stamp_removes_only_the_older_files_of_its_kind(folder):
    for kind, stamp, name in ("a1x", "b1x", "a2x", "a2y"):
        CachedFile(kind, stamp, name).write(b"content")

    assert sorted(path.name for path in folder.iterdir()) == ["a-2-x", "a-2-y", "b-1-x"]


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.touch()
    (file := CachedFile("kind", "stamp", "name")).write(b"content")

    assert file.read() is None


def test_a_later_process_reads_the_simulated_days_instead_of_simulating_them():
    made = []

    def some_set():
        made.append(simulated.simulated_examples([simulated.varied_plan(0, people=3, days=40)]))
        return made[-1]

    first, later = (simulated._cached(some_set)().deviations for _ in range(2))

    assert len(made) == 1
    for name in ("days", "behaviours", "cells"):
        assert_frame_equal(getattr(later, name), getattr(first, name))
