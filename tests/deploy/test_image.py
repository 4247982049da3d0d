"""What can be checked of the image without a container engine."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCKERFILE = Path(__file__).parents[2] / "Dockerfile"


def test_the_step_that_fills_the_cache_runs():
    (module,) = re.findall(r"^RUN python -m (feditd\S+)", DOCKERFILE.read_text(), re.MULTILINE)
    subprocess.run([sys.executable, "-m", module], check=True)

    cached = " ".join(path.name for path in Path(os.environ["HF_ASSETS_CACHE"]).glob("feditd/*"))
    assert all(name in cached for name in (".graph", "replay_set", "gate_set"))
