"""feditd train-starter"""

from pathlib import Path
from typing import Annotated

import typer


def train_starter(out: Annotated[Path, typer.Option(help="The folder to write the model to.")]) -> None:
    """Train the starter model again, on simulated companies alone."""
    from feditd.cli import terminal
    from feditd.detector.model.spec import Spec
    from feditd.detector.training import starter

    with terminal.err.status("Simulating companies"):
        days = starter.training_sets(), starter.calibration_sets()
    with terminal.progress("Training") as update:
        model = starter.train_starter(*days, Spec(), progress=update)
    model.save(out)
    terminal.out.print(f"Trained starter {model.version} on {model.card.trained_on}; it is in {out}.")
