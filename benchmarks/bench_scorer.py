"""The scorer beside plain transformers with unmerged peft in padded batches of 32, on the same device and days."""

import argparse
import json
import time

import numpy as np
import polars as pl
import torch
from peft import LoraConfig, inject_adapter_in_model
from transformers import AutoModel

from feditd.config.runtime import ModelSettings
from feditd.detector.model.backbones import full_name, locate
from feditd.detector.model.model import Model, to_score
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.loop import Recipe, fit
from feditd.detector.training.simulated import examples_of
from feditd.simulator import Plan, simulate

SETTINGS = ModelSettings()


def plain_scorer(model):
    """The same weights, as the libraries' own examples would run them."""
    network = Network.of(model, SETTINGS)
    backbone = AutoModel.from_pretrained(locate(model.card.spec.backbone), add_pooling_layer=False)
    rank = model.card.spec.rank
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), backbone)
    adapters = {name.removeprefix("backbone."): torch.tensor(w) for name, w in model.weights.items() if "lora" in name}
    assert not backbone.load_state_dict(adapters, strict=False).unexpected_keys
    backbone.to(network.device).eval()

    @torch.no_grad()
    def score(deviations):
        encoded, logits = network.encoding.encode(deviations), []
        for rows in np.array_split(np.arange(len(encoded)), range(32, len(encoded), 32)):
            sizes = torch.tensor(encoded.lengths[rows], device=network.device)
            firsts, tokens = network.embedding(encoded.pack(rows).to(network.device)).tensor_split([len(rows)])
            mask = torch.arange(int(sizes.max()) + 1, device=network.device) <= sizes[:, None]
            vectors = firsts.new_zeros(*mask.shape, firsts.shape[1])
            vectors[:, 0] = firsts
            vectors[:, 1:][mask[:, 1:]] = tokens
            hidden = backbone(inputs_embeds=vectors, attention_mask=mask.long(), position_ids=mask * 0)[0]
            logits.append(network.head(hidden[:, 0])[:, 0].cpu().numpy())
        return to_score(np.concatenate(logits).astype(np.float64))

    return score


def timed(score, deviations):
    score(deviations.take(np.arange(64)))
    began = time.perf_counter()
    scores = score(deviations)
    return scores, len(scores) / (time.perf_counter() - began)


def compare(model, examples):
    # Surprise is no part of the network, so it is kept out of the scores compared; its time still counts.
    scorer = Scorer(Model(model.card.model_copy(update={"surprise_limit": 1e9}), model.weights), SETTINGS)
    (theirs, slow), (ours, fast) = (timed(score, examples.deviations) for score in (plain_scorer(model), scorer.score))
    caught = [set(examples.days.filter(examples.malicious & (s >= scorer.threshold))["person"]) for s in (theirs, ours)]
    return {
        "device": scorer.device,
        "days": len(examples),
        "days_per_s": round(fast),
        "baseline_days_per_s": round(slow),
        "speedup": round(fast / slow, 2),
        "largest_difference": float(np.abs(ours - theirs).max()),
        "same_insiders": caught[0] == caught[1],
    }


def briefly_trained(backbone, examples):
    network = Network(Spec(backbone=full_name(backbone)), SETTINGS)
    fit(network, [examples], Recipe(steps=4, batch=16, learning_rate=1e-3))
    return network.model(
        "personal", float(np.median(network.scores(examples.deviations.take(np.arange(32))))), "a benchmark"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=8101)
    seed = parser.parse_args().seed
    days = examples_of(simulate(Plan(seed, people=150, days=150)), cuts=0)
    days = days.where(pl.col("depth") > 0)
    mixed = type(days)(days.deviations.take(np.random.default_rng(seed).permutation(len(days))))
    few = mixed if torch.cuda.is_available() else mixed.where(pl.int_range(pl.len()) < 512)
    results = {"default": compare(Model.load(), mixed), "roberta": compare(briefly_trained("roberta", mixed), few)}
    print(json.dumps(results))
