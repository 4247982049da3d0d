"""What each release stored still opens, and what a newer one stores is refused."""

import hashlib
import runpy
import zipfile
from contextlib import closing

import msgspec
import pytest

from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import InputError
from feditd.service.admin.backups import restore
from feditd.service.runtime import Stores
from feditd.storage.encryption import Seal
from feditd.stream.sequencer.frames import Frame
from feditd.stream.state.shard import PROGRESS
from tests.deploy.stored import PASSPHRASE, RELEASES, STORED
from tests.harness import SteppedSite


def test_no_stored_file_is_written_again_and_each_has_its_checksum():
    pinned = dict(line.split()[::-1] for line in (STORED / "SHA256SUMS").read_text().splitlines())
    files = [path for release in RELEASES for path in release.rglob("*") if path.is_file()]

    assert {str(path.relative_to(STORED)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files} == pinned


def test_the_script_refuses_a_folder_that_exists(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["write_fixtures", str(tmp_path)])

    with pytest.raises(SystemExit):
        runpy.run_module("scripts.write_fixtures", run_name="__main__")

    assert "never written again" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_releases_state_frame_and_model_still_work(release, tmp_path):
    restore(release / "site.backup", Site(), Stores(tmp_path), PASSPHRASE, ())
    with closing(SteppedSite(tmp_path, Scorer(Model.load(release / "model"), ModelSettings()))) as site:
        site.sink.put({0: Frame.from_bytes((release / "frame").read_bytes(), site.runtime.keys.seal("frames"))})

        assert site.day("ana", "2026-01-05")["web_visit"] == 5
        assert site.day("ana", "2026-03-03").items() >= {"logon": 1, "logoff": 1}.items()
        scores = site.scores()
        assert len(scores) == 42
        assert max(scores, key=scores.get) == ("ana", "2026-03-02")
        assert site.findings()


def test_newer_state_is_refused_and_left_alone(tmp_path):
    newer = msgspec.msgpack.encode({"format_version": 999})
    with closing(SteppedSite(tmp_path)) as site:
        state, token = site.runtime.state, site.runtime.shards[0].progress().revision >> 32
        state.commit(0, token, {"progress": {PROGRESS: newer}})

        with pytest.raises(InputError, match="format 999; upgrade"):
            site.restart()
        assert site.runtime.state.read(0, "progress", [PROGRESS]) == [newer]


def test_a_newer_frame_is_refused_whatever_its_layout():
    seal = Seal(bytes(32))

    with pytest.raises(InputError, match=r"format 999 .*upgrade"):
        Frame.from_bytes(seal.seal(msgspec.msgpack.encode([999, 1, {"anything": "else"}])), seal)


def test_a_newer_backup_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("manifest.json", '{"format_version": 999}')

    with pytest.raises(InputError, match="format 999; upgrade"):
        restore(tmp_path / "newer", Site(), Stores(tmp_path / "data"), PASSPHRASE, ())
