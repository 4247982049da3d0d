"""The package as a user installs it, in a new environment outside the checkout.

That environment borrows this one's dependencies, which are gigabytes, and nothing else.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.logs import jsonl, night_leak, office_weeks

ROOT = Path(__file__).parents[2]
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "FEDITD_"))}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_a_copy(folder):
    """The working tree as a clone would have it: without whatever git is told to ignore."""
    shutil.copytree(ROOT / "feditd", folder / "feditd")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    settings = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
        run("git", *settings, *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_scan_work_once_installed(source, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python, feditd = tmp_path / "venv/bin/python", tmp_path / "venv/bin/feditd"
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    # Python does not follow the .pth files of a folder that is named in one, so an editable feditd stays out.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if source == "wheel":
        run(*PIP, "wheel", *OFFLINE, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{commit_a_copy(tmp_path / 'repository').as_uri()}"
    run(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", package, cwd=tmp_path)
    (tmp_path / "logs.jsonl").write_bytes(jsonl([*office_weeks("ana"), *night_leak("ana")]))

    assert run(python, "-c", "import feditd; print(feditd.__file__)", cwd=tmp_path).startswith(str(packages))
    assert contents(packages / "feditd") == contents(ROOT / "feditd")
    assert "2026-03-02" in run(feditd, "scan", "logs.jsonl", cwd=tmp_path)
    assert "live events" in run(feditd, "demo", "--people=10", "--seconds=1", cwd=tmp_path)


def contents(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}
