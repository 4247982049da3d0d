"""Each sensor's records as flows: which fields give which features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from feditd.flows.model.features import FULL, SPELLINGS, squash
from feditd.stream.formats import Format

DETAILS = ("time", "source", "target", "port", "label")
_IP_HEADER, _ETHERNET_HEADER, _SMALLEST_IN_A_FRAME = 20, 14, 46


@dataclass(frozen=True, eq=False)
class Sensor:
    """`numbers` are the fields to read as numbers; all others are text.

    `details` gives any of `DETAILS`, and may give `ignored`, which is not null for a sound record that is no flow.
    """

    name: str
    signature: tuple[str, ...]
    numbers: tuple[str, ...]
    features: Mapping[str, pl.Expr]
    details: Mapping[str, pl.Expr] = field(default_factory=dict)

    @cached_property
    def format(self) -> Format:
        return Format(self.name, self.signature, {**self.features, **self.details})


def _sizes(side: str, packets: pl.Expr, ip_bytes: pl.Expr) -> dict[str, pl.Expr]:
    # Some sensors count Ethernet's padding and others do not, so it is added for all.
    padded = ip_bytes.clip(packets * _SMALLEST_IN_A_FRAME)
    mean = padded / packets.clip(1)
    return {f"{side}_packets": packets, f"{side}_ip_bytes": padded, f"{side}_ip_bytes_mean": mean}


def _protocols(name: str) -> dict[str, pl.Expr]:
    protocol = pl.col(name).str.to_lowercase().str.replace(r"[.,]0+$", "")
    return {"tcp": protocol.is_in(["tcp", "6"]), "udp": protocol.is_in(["udp", "17"])}


def _eve_time(name: str) -> pl.Expr:
    return pl.col(name).str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)


_HISTORY = pl.col("history").fill_null("").str.to_lowercase()
ZEEK = Sensor(
    "zeek",
    ("conn_state", "proto", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
    ("duration", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
    {
        "flow_duration": (pl.col("duration").fill_null(0) * 1e6).round(),  # unset where there was one packet
        **_sizes("fwd", pl.col("orig_pkts"), pl.col("orig_ip_bytes")),
        **_sizes("bwd", pl.col("resp_pkts"), pl.col("resp_ip_bytes")),
        **_protocols("proto"),
        "saw_syn": _HISTORY.str.contains("[shq]"),
        "saw_fin": _HISTORY.str.contains("[fi]"),
        "saw_rst": _HISTORY.str.contains("[ri]"),
    },
    {
        "time": pl.col("ts"),
        "source": pl.coalesce("id.orig_h", "id_orig_h"),
        "target": pl.coalesce("id.resp_h", "id_resp_h"),
        "port": pl.coalesce("id.resp_p", "id_resp_p"),
        "label": pl.col("label"),
    },
)


def _eve_sizes(side: str, way: str) -> dict[str, pl.Expr]:
    packets = pl.col(f"flow.pkts_{way}")
    return _sizes(side, packets, pl.col(f"flow.bytes_{way}") - packets * _ETHERNET_HEADER)


_FLAGS = pl.col("tcp.tcp_flags").str.to_integer(base=16, strict=False).fill_null(0)
SURICATA = Sensor(
    "suricata",
    ("event_type", "timestamp"),
    tuple(f"flow.{what}_{way}" for what in ("pkts", "bytes") for way in ("toserver", "toclient")),
    {
        "flow_duration": (_eve_time("flow.end") - _eve_time("flow.start")).dt.total_microseconds(),
        **_eve_sizes("fwd", "toserver"),
        **_eve_sizes("bwd", "toclient"),
        **_protocols("proto"),
        **{f"saw_{flag}": (_FLAGS & bit) > 0 for flag, bit in (("fin", 1), ("syn", 2), ("rst", 4))},
    },
    {
        "time": pl.col("flow.start"),
        "source": pl.col("src_ip"),
        "target": pl.col("dest_ip"),
        "port": pl.col("dest_port"),
        "label": pl.col("label"),
        "ignored": pl.when(pl.col("event_type").str.to_lowercase() != "flow").then("event_type"),
    },
)

_CIC_COLUMNS = SPELLINGS | {"timestamp": "time", "label": "label", "protocol": "protocol"}
_CIC_COLUMNS |= {"sourceip": "source", "destinationip": "target", "destinationport": "port"}
_CIC_COLUMNS |= {"srcip": "source", "dstip": "target", "dstport": "port"}
_FEWEST_CIC_FEATURES = 3


def cicflowmeter(names: Iterable[str]) -> Sensor | None:
    """The sensor for CICFlowMeter records with these columns, or `None` if they are something else's."""
    found: dict[str, str] = {}
    for name in names:
        found.setdefault(_CIC_COLUMNS.get(squash(name), ""), name)
    column = {ours: pl.col(theirs) for ours, theirs in found.items()}
    features = {name: column[name] for name in FULL if name in found}
    if len(features) < _FEWEST_CIC_FEATURES:
        return None
    numbers = tuple(found[name] for name in features)
    for side in ("fwd", "bwd"):
        packets, payload, headers = (column.get(f"{side}_{part}") for part in ("packets", "bytes", "header_length"))
        if packets is not None and payload is not None and headers is not None:
            features |= _sizes(side, packets, payload + headers + packets * _IP_HEADER)
    if "protocol" in found:
        features |= _protocols(found["protocol"])
    for flag in ("syn", "fin", "rst"):
        if f"{flag}_flag_count" in found:
            features[f"saw_{flag}"] = column[f"{flag}_flag_count"] > 0
    details = {name: column[name] for name in DETAILS if name in found}
    return Sensor("cicflowmeter", numbers[:1], numbers, features, details)


def sensor_for(header: Iterable[str]) -> Sensor | None:
    names = list(header)
    if ZEEK.format.matches(names):
        return ZEEK if {"duration", "history"}.issubset(names) else _zeek_without(names)
    return cicflowmeter(names)


def _zeek_without(names: list[str]) -> Sensor:
    """In a table, a column that was cut out is a lacking feature, where an unset field is a zero."""
    features = {name: how for name, how in ZEEK.features.items() if {*how.meta.root_names()}.issubset(names)}
    return Sensor(ZEEK.name, ZEEK.signature, tuple(n for n in ZEEK.numbers if n in names), features, ZEEK.details)
