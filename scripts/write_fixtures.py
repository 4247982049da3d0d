"""Write what this version stores into tests/stored/VERSION, which every later version must open.

Run it once for each release: python -m scripts.write_fixtures
"""

import shutil
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from feditd.detector.model import Model
from feditd.detector.scorer import Scorer
from feditd.service.backups import back_up
from feditd.site.runtime import ModelSettings
from tests.harness import SteppedSite
from tests.logs import event, night_leak, office_weeks, parse

folder = Path(__file__).parents[1] / "tests" / "stored" / version("feditd")
shutil.rmtree(folder, ignore_errors=True)
model = Model.load()
model.save(folder / "model")
with (
    tempfile.TemporaryDirectory() as data,
    closing(SteppedSite(Path(data), Scorer(model, ModelSettings()))) as site,
):
    site.send(office_weeks("ana"))
    site.wait(3600)  # so that some days are in the archive, and the next one only in hot state
    site.send(night_leak("ana"))
    site.settle()
    site.send([event("ana", "2026-03-03 09:00")])  # its score is still owed
    back_up(site.stores, folder / "site.backup", "the passphrase of the fixtures")
    (frame,) = site.runtime.intake.frames(
        parse([event("ana", "2026-03-03 17:00", "logoff")]), "a", passing=False, live=True
    ).values()
    (folder / "frame").write_bytes(*frame.to_bytes(site.runtime.keys.seal("frames")))
