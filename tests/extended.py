"""A copy of feditd with declarations added to its source, as a contributor would add them."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import feditd

_LISTS = {
    "EventField": ("stream/events.py", "EVENT_FIELDS"),
    "ActionType": ("stream/vocabulary/actions.py", "ACTION_TYPES"),
    "Behaviour": ("stream/vocabulary/behaviours.py", "BEHAVIOURS"),
}


def run_extended(folder, declarations, program):
    """Append each declaration to its list, run `program` in `folder` with that feditd, and return what it prints."""
    package = folder / "extended" / "feditd"
    shutil.copytree(Path(feditd.__file__).parent, package)
    for declaration in declarations:
        file, name = _LISTS[declaration.partition("(")[0]]
        source = (package / file).read_text()
        assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
        end = next(node.end_lineno for node in assignments if ast.unparse(node.targets[0]) == name)
        lines = source.splitlines()
        lines.insert(end - 1, f"    {declaration},")
        (package / file).write_text("\n".join(lines))
    path = os.pathsep.join([str(package.parent), str(Path(__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
