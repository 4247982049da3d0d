"""From scored flows to one alert for each source, target and day."""

import polars as pl

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.detector.scoring.reasons import Reason
from feditd.flows.findings import FlowAlert
from feditd.flows.model.model import FlowModel
from feditd.stream.parsing.timestamps import Times

_PORTS_NAMED, _FEATURES_NAMED = 5, 3
_PAIRS_EXPLAINED = 200  # in one batch, since each takes a pass of the network for every feature


def flow_alerts(hostile: pl.DataFrame, model: FlowModel, threshold: float) -> list[FlowAlert]:
    """`hostile` has flagged flows with their `day`, their `score`, and `live`, which is false for backfill."""
    hostile = hostile.sort("score", descending=True)
    port = pl.col("port").cast(pl.Float64, strict=False).cast(pl.UInt16, strict=False).drop_nulls()
    pairs = (
        hostile.with_row_index("worst")
        .group_by("source", "target", "day", maintain_order=True)
        .agg(pl.first("worst", "score"), pl.any("live"), flows=pl.len(), ports=port.unique().sort())
    )
    alerts = []
    for rank, pair in enumerate(pairs.iter_rows(named=True)):
        worst = hostile[pair.pop("worst")]
        telling = model.telling_features(worst, _FEATURES_NAMED) if rank < _PAIRS_EXPLAINED else []
        text = _describe(pair.pop("ports"), {name: worst[name].item() for name in telling})
        # One behaviour for all, since a finding notifies again whenever it gains another.
        reason = Reason(
            behaviour="like_known_attacks", text=text, weight=1, count=pair["flows"], usual=None, technique=None
        )
        alerts.append(FlowAlert(**pair, threshold=threshold, model=model.version, reasons=[reason]))
    return alerts


def local_days(texts: pl.Series, site: Site, now: float) -> pl.Series:
    """Each flow's local date. One whose time is absent, unclear or in the future counts as today's."""
    times = Times(site.date_order, learn=False).read(texts.fill_null(""))
    believed = pl.col("time") <= now + DAY_S
    moment = pl.from_epoch(pl.when(believed).then("time").otherwise(int(now)))
    local = moment.dt.replace_time_zone("UTC").dt.convert_time_zone(site.timezone).dt.date()
    day = pl.when(believed & ~pl.col("zoned")).then(moment.dt.date()).otherwise(local)
    return times.select(day.cast(pl.Int32)).to_series()


def _describe(ports: list[int], features: dict[str, float]) -> str:
    text = "Traffic like known attacks"
    if ports:
        text += f", to port{'s' * (len(ports) > 1)} {', '.join(map(str, ports[:_PORTS_NAMED]))}"
        text += f" and {len(ports) - _PORTS_NAMED:,} more" if len(ports) > _PORTS_NAMED else ""
    if features:
        text += "; most telling: " + ", ".join(f"{name} = {value:.6g}" for name, value in features.items())
    return text
