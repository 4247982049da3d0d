"""Syslog and the journal, as Fluent Bit's and Filebeat's inputs take them apart."""

from dataclasses import replace

import polars as pl

from feditd.stream.formats.base import Format, first
from feditd.stream.formats.linux import linux


def _fluent_bit_time() -> pl.Expr:
    """Unless told otherwise, Fluent Bit takes a time without an offset for UTC. Its own stamp still gives the year."""
    stamp, written = first("date", "@timestamp"), pl.col("time")
    as_utc = pl.from_epoch(stamp.cast(pl.Float64, strict=False).clip(0, 1e10).cast(pl.Int64, strict=False))
    as_utc = as_utc.dt.to_string("%Y-%m-%d %H:%M:%S")
    return pl.when(as_utc.str.tail(9) == written.str.tail(9)).then(as_utc).otherwise(pl.coalesce(stamp, written))


def _filebeat(program: str) -> Format:
    """Once a module has understood the message, the record is ECS."""
    host = first("log.syslog.hostname", "hostname", "host.hostname", "host.name")
    format = linux(
        (program, "message", "@timestamp"), pl.col("@timestamp"), host, first("log.syslog.procid", "process.pid")
    )
    return replace(format, unless=("event.action", "event.category", "user.name"))


FORMATS = [
    linux(("ident", "message", "pri"), _fluent_bit_time(), pl.col("host"), pl.col("pid")),
    *map(_filebeat, ("log.syslog.appname", "syslog.identifier", "process.program")),
]
