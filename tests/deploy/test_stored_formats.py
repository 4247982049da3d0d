"""What each release stored still opens, and what a newer one stores is refused."""

import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from feditd.detector.model import Model
from feditd.detector.scorer import Scorer
from feditd.errors import InputError
from feditd.service.backups import restore
from feditd.service.runtime import Stores
from feditd.site import Site
from feditd.site.runtime import ModelSettings
from feditd.storage.seals import Seal
from feditd.stream.frames import Frame
from feditd.stream.shard import PROGRESS
from tests.harness import SteppedSite

RELEASES = sorted((Path(__file__).parents[1] / "stored").iterdir())
PASSPHRASE = "the passphrase of the fixtures"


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
