import argparse
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from scripts import write_fixtures
from scripts.write_fixtures.cluster import write_cluster
from scripts.write_fixtures.embedded import write_embedded
from scripts.write_fixtures.formats import write_formats
from tests.deploy.stored import STORED

parser = argparse.ArgumentParser(description=write_fixtures.__doc__)
parser.add_argument("folder", type=Path, nargs="?", default=STORED / version("feditd"))
folder = parser.parse_args().folder
if folder.exists():
    parser.error(f"{folder} exists, and a release's fixtures are never written again")
with tempfile.TemporaryDirectory() as scratch:
    draft = Path(scratch, "draft")
    for write, part in (
        (write_formats, draft),
        (write_embedded, draft / "embedded"),
        (write_cluster, draft / "cluster"),
    ):
        part.mkdir()
        write(part, Path(tempfile.mkdtemp(dir=scratch)))
    # So a run that fails leaves no folder.
    shutil.copytree(draft, folder, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.lock"))
print(f"Wrote {folder}. Add its files' SHA-256 to {STORED / 'SHA256SUMS'}.")
