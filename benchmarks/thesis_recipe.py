"""The thesis's recipe as its text gives it: 18 features, standardised by each site alone, Adam and plain FedAvg."""

import numpy as np
import torch
from torch.nn import functional

from feditd.flows.model.examples import FlowExamples
from feditd.flows.model.network import first_weights, log_odds
from feditd.flows.model.train import forward

FEATURES = (
    *("bwd_packet_length_mean", "bwd_segment_size_avg", "flow_iat_max", "fwd_iat_max", "bwd_packet_length_std"),
    *("idle_mean", "fwd_seg_size_min", "packet_length_mean", "packet_length_max", "fwd_packets_s"),
    *("packet_length_min", "fwd_iat_total", "fwd_iat_std", "bwd_packet_length_max", "packet_length_std"),
    *("flow_iat_std", "fwd_packet_length_min", "flow_packets_s"),
)
BATCH, REPEATS, RATE = 32, 100, 1e-3


def flags(sites, tests, rounds, seed):
    """Train, and flag each site's test flows under that site's own scaling. One site and round is central training."""
    own = [FlowExamples(site.flows, FEATURES).values() for site in sites]
    scalings = [(values.mean(0), np.where(values.std(0) > 0, values.std(0), 1)) for values in own]
    inputs = [torch.tensor((values - mean) / spread) for values, (mean, spread) in zip(own, scalings, strict=True)]
    labels = [torch.tensor(site.hostile, dtype=torch.float32) for site in sites]
    weights = first_weights(len(FEATURES), seed)
    weights["2.weight"] *= 2**0.5  # He-normal, for the output alone
    torch.manual_seed(seed)
    for _ in range(rounds):
        weights = _round(weights, inputs, labels)
    return np.concatenate(
        [
            log_odds(weights, (FlowExamples(test.flows, FEATURES).values() - mean) / spread) > 0
            for test, (mean, spread) in zip(tests, scalings, strict=True)
        ]
    )


def _round(start, inputs, labels):
    """All sites step together, each on its own slice of the weights, which costs less than one after another."""
    size = min(map(len, inputs))  # the sites differ by one flow at most
    copies = {name: np.stack([np.atleast_2d(part)] * len(inputs)) for name, part in start.items()}
    weights = {name: torch.tensor(part, requires_grad=True) for name, part in copies.items()}
    optimiser = torch.optim.Adam(weights.values(), RATE, eps=1e-7, fused=True)
    for _ in range(REPEATS):
        orders = [torch.randperm(len(site))[:size] for site in inputs]
        values, verdicts = (
            torch.stack([site[order] for site, order in zip(part, orders, strict=True)]) for part in (inputs, labels)
        )
        for batch, hostile in zip(values.split(BATCH, 1), verdicts.split(BATCH, 1), strict=True):
            optimiser.zero_grad()
            (functional.binary_cross_entropy_with_logits(forward(weights, batch), hostile) * len(inputs)).backward()
            optimiser.step()
    return {name: part.detach().mean(0).numpy().reshape(start[name].shape) for name, part in weights.items()}
