"""A flow's features: their names, and how they are scaled into the network's inputs.

Addresses, ports, times and ids are never features: they give labels away. The scaling depends on no data, so sites
agree on it without sharing a statistic, a site that joins late changes nothing, and no site's outliers distort it.
"""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]

_STATISTICS = ("max", "min", "mean", "std")
SCALING_VERSION = 1
# Waves over the logarithm let the network tell 1,448 bytes from 1,200 as easily as a million from ten.
_FREQUENCIES = (1, 4)
INPUTS_PER_FEATURE = 1 + 2 * len(_FREQUENCIES)
_LARGEST = 1e12


def _cicflowmeter() -> Iterator[tuple[str, ...]]:
    """Yield each feature's name, then its other spellings in the 2017, corrected and 2018 files."""
    yield ("flow_duration",)
    for side, word in (("fwd", "forward"), ("bwd", "backward")):
        total = f"total {side} packet"
        yield f"{side}_packets", total, f"{total}s", f"total {word} packets", f"tot {side} pkts"
        total = f"total length of {side} packet"
        yield f"{side}_bytes", total, f"{total}s", f"totlen {side} pkts"
        yield from ((f"{side}_packet_length_{of}", f"{side} pkt len {of}") for of in _STATISTICS)
        yield from ((f"{side}_iat_{of}",) for of in _STATISTICS)
        yield f"{side}_iat_total", f"{side} iat tot"
        yield (f"{side}_psh_flags",)
        yield (f"{side}_urg_flags",)
        yield f"{side}_header_length", f"{side} header len"
        yield f"{side}_packets_s", f"{side} pkts/s"
        yield f"{side}_segment_size_avg", f"avg {side} segment size", f"{side} seg size avg"
        yield f"{side}_bytes_bulk_avg", f"{side} avg bytes/bulk", f"{side} byts/b avg"
        yield f"{side}_packet_bulk_avg", f"{side} avg packets/bulk", f"{side} pkts/b avg"
        yield f"{side}_bulk_rate_avg", f"{side} avg bulk rate", f"{side} blk rate avg"
        yield f"subflow_{side}_packets", f"subflow {side} pkts"
        yield f"subflow_{side}_bytes", f"subflow {side} byts"
        yield f"{side}_init_win_bytes", f"init win bytes {word}", f"init {side} win byts"
    yield "flow_bytes_s", "flow byts/s"
    yield "flow_packets_s", "flow pkts/s"
    yield from ((f"{times}_{of}",) for times in ("flow_iat", "active", "idle") for of in _STATISTICS)
    yield from ((f"packet_length_{of}", f"{of} packet length", f"pkt len {of}") for of in _STATISTICS)
    yield "packet_length_variance", "pkt len var"
    for flag in ("fin", "syn", "rst", "psh", "ack", "urg", "ece"):
        yield f"{flag}_flag_count", f"{flag} flag cnt"
    yield "cwr_flag_count", "cwe flag count", "cwr flag cnt"
    yield ("down_up_ratio",)
    yield "average_packet_size", "pkt size avg"
    yield "fwd_act_data_pkts", "act data pkt fwd"
    yield "fwd_seg_size_min", "min seg size forward"


def squash(name: str) -> str:
    """A column's name without what its spellings differ in: case, spaces and punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


SPELLINGS = {squash(spelling): names[0] for names in _cicflowmeter() for spelling in names}
# What every version of CICFlowMeter gives.
FULL = tuple(names[0] for names in _cicflowmeter())
# What CICFlowMeter, Zeek and Suricata all give. Payload sizes are not among them, since Suricata counts whole frames.
SHARED = (
    *("flow_duration", "fwd_packets", "bwd_packets", "fwd_ip_bytes", "bwd_ip_bytes"),
    *("fwd_ip_bytes_mean", "bwd_ip_bytes_mean", "tcp", "udp", "saw_syn", "saw_fin", "saw_rst"),
)
FEATURE_SETS = {"all": FULL, "shared": SHARED}
KNOWN = tuple(dict.fromkeys((*FULL, *SHARED)))


def lack(needed: Iterable[str], given: Collection[str]) -> str | None:
    """Name the needed features that some flows do not give, if there are any."""
    missing = ", ".join(name for name in needed if name not in given)
    advice = "; for Zeek and Suricata, train with --features shared" if {*given} == {*SHARED} else ""
    return f"lacks features that the model needs: {missing}{advice}" if missing else None


def logarithms(values: Values) -> Values:
    """Signed, because CICFlowMeter writes -1 for "none". What is missing or infinite becomes 0."""
    finite = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    signed: Values = np.copysign(np.log1p(np.abs(finite).clip(max=_LARGEST)), finite)
    return signed


def scale(values: Values) -> Values:
    """Give the network's inputs for rows of features. A missing or infinite value gives inputs of zero."""
    size = logarithms(values)
    waves = [wave(frequency * size) for frequency in _FREQUENCIES for wave in (np.sin, np.cos)]
    inputs: Values = np.stack([size / 4 - 1, *waves], axis=1) * np.isfinite(values)[:, None, :]
    return inputs.reshape(len(values), values.shape[1] * INPUTS_PER_FEATURE)
