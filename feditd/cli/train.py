"""feditd train"""

from pathlib import Path
from typing import Annotated

import typer

from feditd.allocators import keep_freed_memory
from feditd.cli import options
from feditd.errors import InputError


def train_model(
    logs: options.Logs,
    labels: options.Labels,
    out: Annotated[Path, typer.Option(help="The folder to write the model to.", show_default=False)],
    site_file: options.SiteFile = None,
    users: options.Users = None,
    sites: Annotated[
        int, typer.Option(min=1, max=256, help="Split the people among this many simulated sites, and federate them.")
    ] = 1,
    seed: options.Seed = 0,
    backbone: Annotated[
        str, typer.Option(help="tiny, minilm, bert, distilbert, roberta, xlnet, a Hugging Face name or a folder.")
    ] = "tiny",
    encoding: Annotated[str, typer.Option(help="behaviours or events.")] = "behaviours",
    tuning: Annotated[str, typer.Option(help="lora, lora-qv, adapter, adapter-ffn, bitfit or full.")] = "lora",
    steps: Annotated[
        int | None, typer.Option(min=1, help="Gradient steps in each run, or at each site in each round.")
    ] = None,
    augment: Annotated[
        bool,
        typer.Option(
            "--augment", help="Add variants of the malicious days, as the paper does; needs --encoding events."
        ),
    ] = False,
    format: options.Format = None,
    rejects: options.Rejects = None,
) -> None:
    """Train a model on labelled logs."""
    keep_freed_memory()
    from feditd.cli import terminal
    from feditd.cli.inputs import open_corpus, read_people
    from feditd.config import load_site
    from feditd.detector.model.backbones import full_name
    from feditd.detector.model.spec import Spec
    from feditd.detector.training.label_files import read_labels
    from feditd.detector.training.loop import Recipe
    from feditd.detector.training.mixing import Histories
    from feditd.detector.training.train import Training, gather, train
    from feditd.federation.simulation.train import split_people, train_federated

    if augment and (sites > 1 or encoding != "events"):
        raise InputError("--augment needs --encoding events, and does not go with --sites")
    site = load_site(site_file)
    known = read_labels(labels, site)
    out.mkdir(parents=True, exist_ok=True)
    spec = Spec(backbone=full_name(backbone), encoding=encoding, tuning=tuning)
    plan = Training(spec, Recipe(steps=steps) if steps else Recipe(), seed, augment)
    with open_corpus(logs, site, format, rejects) as (corpus, _):
        examples = gather(corpus, known, read_people(users, site, corpus), seed)
        shares = split_people(examples, sites, seed) if sites > 1 else [examples]
        histories = [Histories.of(corpus, known, share) for share in shares]
    with terminal.progress("Training") as update:
        if sites > 1:
            model = train_federated(shares, histories, plan, site.model, steps, update)
        else:
            model = train(
                histories[0].overlay(examples, seed) if encoding == "behaviours" else examples, plan, site.model, update
            )
    model.save(out)
    terminal.out.print(f"Trained model {model.version} on {model.card.trained_on}; it is in {out}.")
