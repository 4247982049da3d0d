"""The starter model, a frame, and a site of one person whose days are in each place that days are kept."""

from contextlib import closing
from pathlib import Path

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.service.admin.backups import back_up
from tests.deploy.stored import PASSPHRASE
from tests.harness import SteppedSite
from tests.logs import event, night_leak, office_weeks, parse


def write_formats(folder: Path, scratch: Path) -> None:
    model = Model.load()
    model.save(folder / "model")
    with closing(SteppedSite(scratch, Scorer(model, ModelSettings()))) as site:
        site.send(office_weeks("ana"))
        site.wait(3600)  # so that some days are in the archive, and the next one only in hot state
        site.send(night_leak("ana"))
        site.settle()
        site.send([event("ana", "2026-03-03 09:00")])  # its score is still owed
        back_up(site.stores, folder / "site.backup", PASSPHRASE)
        (frame,) = site.runtime.intake.frames(
            parse([event("ana", "2026-03-03 17:00", "logoff")]), "a", temporary=False, live=True
        ).values()
        (folder / "frame").write_bytes(*frame.to_bytes(site.runtime.keys.seal("frames")))
