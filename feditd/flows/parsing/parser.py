"""One source's lines in, flows out, whichever sensor wrote them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from feditd.errors import InputError
from feditd.flows.model.features import lack
from feditd.flows.parsing.numbers import Numbers
from feditd.flows.parsing.sensors import DETAILS, SURICATA, ZEEK, Sensor, cicflowmeter, sensor_for
from feditd.stream.events import LINES, REJECTED, reject
from feditd.stream.formats.base import label
from feditd.stream.parsing import json_documents, json_lines
from feditd.stream.parsing.csv import Header, Rows, find_header, is_blank
from feditd.stream.parsing.lines import blocks
from feditd.stream.parsing.parser import UnknownFormatError, peek, within_limit
from feditd.stream.parsing.pieces import in_pieces
from feditd.stream.parsing.rejections import gather

_MOST_LAYOUTS = 16
_TOTALS = r'(?i)^"?(?:grand )?(?:totals?|sum):?"?[,;\t|]'
_NOT_FINITE = r'([^\\]":\s*)(NaN|-?Infinity)\b'  # no JSON, but what Python writes
_TEXT = pl.col("text")
_NO_FLOWS = pl.Schema({"line": pl.Int64, "row": pl.Int64} | dict.fromkeys(DETAILS, pl.String))


@dataclass(frozen=True)
class FlowBatch:
    """What became of some records.

    `flows` has `line`, `row` (its place among all records of the batch), the sensor's details as text, and the
    features that all of them give. `ignored` counts the sound records that are no flows.
    """

    flows: pl.DataFrame = field(default_factory=_NO_FLOWS.to_frame)
    rejected: pl.DataFrame = field(default_factory=REJECTED.to_frame)
    ignored: int = 0

    def __len__(self) -> int:
        return self.flows.height + self.rejected.height + self.ignored

    @staticmethod
    def join(batches: Sequence["FlowBatch"]) -> "FlowBatch":
        return FlowBatch(
            stack([batch.flows for batch in batches]),
            pl.concat([REJECTED.to_frame(), *(batch.rejected for batch in batches)]).sort("line", maintain_order=True),
            sum(batch.ignored for batch in batches),
        )


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Put flows together, keeping the columns that all of them have."""
    frames = [frame for frame in frames if frame.height] or [_NO_FLOWS.to_frame()]
    common = [name for name in frames[0].columns if all(name in frame.columns for frame in frames)]
    return pl.concat(frame.select(common) for frame in frames)


class FlowParser:
    """Reads one source. A line that cannot be read, or lacks a `needed` feature, is rejected with its reason."""

    def __init__(self, needed: Sequence[str] = ()) -> None:
        self._needed = needed
        self._numbers = Numbers()

    def read(self, source: Iterable[pl.DataFrame]) -> Iterator[FlowBatch]:
        """Read blocks of lines. Raises `InputError` for a header that is unknown or lacks a needed feature."""
        start, source = peek(source)
        if start.is_empty():
            return
        if json_documents.is_document(start["text"]):
            yield from self._read_blocks(json_documents.objects(source))
        elif table := self._recognise(start):
            pieces = (piece for block in source for piece in table[2].pieces(block))
            yield from (self._read_rows(*table, piece, last=False) for piece in pieces)
            if table[2].waiting:
                yield self._read_rows(*table, LINES.to_frame(), last=True)
        else:
            yield from self._read_blocks(source)

    def read_body(self, body: bytes) -> FlowBatch:
        return FlowBatch.join(gather(self.read(blocks(io.BytesIO(body))), limited=True))

    def read_records(self, lines: pl.DataFrame) -> FlowBatch:
        """Read JSON objects that each stand alone, as in a Kafka topic. Lines with a `reason` are rejected for it."""
        if "reason" in lines.columns:
            return FlowBatch(rejected=lines)
        return FlowBatch.join(gather(self._read_blocks([lines])))

    def _read_blocks(self, source: Iterable[pl.DataFrame]) -> Iterator[FlowBatch]:
        return (self._read_piece(piece) for block in source for piece in in_pieces(block))

    def _read_piece(self, lines: pl.DataFrame) -> FlowBatch:
        tidy = _TEXT.str.strip_chars(" \t\r\n\ufeff").str.replace_all("\n", " ", literal=True)
        lines = lines.filter(~is_blank(_TEXT)).with_columns(tidy.str.replace_all(_NOT_FINITE, '${1}"${2}"'))
        # The objects of an array may share a line, so they are told apart by their place.
        numbers = lines["line"]
        lines, too_long = within_limit(lines.with_columns(line=pl.int_range(pl.len())))
        batches = [FlowBatch(rejected=too_long.rejected)]
        for sensors, part in _by_layout(lines):
            by_format = {sensor.format: sensor for sensor in sensors}
            found, rejected = json_lines.split(part, list(by_format))
            rejected = rejected.with_columns(pl.col("reason").str.replace("; map it under.*", " of flows"))
            batches += [
                FlowBatch(rejected=rejected),
                *(self._map(by_format[format], records) for format, records in found),
            ]
        batch = FlowBatch.join(batches)
        flows, rejected = (part.with_columns(numbers.gather(part["line"])) for part in (batch.flows, batch.rejected))
        return FlowBatch(flows.sort("row"), rejected, batch.ignored)

    def _recognise(self, start: pl.DataFrame) -> tuple[Sensor, Header, Rows] | None:
        if start["text"].str.contains(r'^\s*\{\s*"').any():
            return None
        header = find_header(start, lambda names: sensor_for(names) is not None)
        if header is None or (sensor := sensor_for(header.names)) is None:
            binary = start["text"].str.contains("\0", literal=True).any()
            cause = "is not UTF-8 text" if binary else "is not CICFlowMeter CSV, a Zeek conn log or Suricata EVE lines"
            raise UnknownFormatError(cause, line=start["line"][0])
        if lacking := lack(self._needed, sensor.features):
            raise InputError(lacking, line=header.line)
        if header.names[0] == "#fields":
            header = replace(header, names=header.names[1:])
        return sensor, header, Rows(header, sensor.format.fields)

    def _read_rows(self, sensor: Sensor, header: Header, rows: Rows, lines: pl.DataFrame, *, last: bool) -> FlowBatch:
        other = lines.filter(_TEXT.str.starts_with("#fields"), header.text != _TEXT)
        if other.height:
            raise InputError("the fields change here; keep each Zeek log in a file of its own", line=other["line"][0])
        lines, too_long = within_limit(lines)
        records, rejected = rows.split(lines.filter(~_TEXT.str.starts_with("#")), last=last)
        rejected = pl.concat([rejected, too_long.rejected])
        batch = FlowBatch.join([self._map(sensor, records), FlowBatch(rejected=rejected)])
        places = pl.concat([records["line"], rejected["line"]]).sort().search_sorted(batch.flows["line"])
        return replace(batch, flows=batch.flows.with_columns(row=places.cast(pl.Int64)))

    def _map(self, sensor: Sensor, records: pl.DataFrame) -> FlowBatch:
        fields = (pl.col(f".{name}").str.strip_chars().alias(name) for name in sensor.format.fields)
        records = records.select("line", "text", *fields)
        details = {name: sensor.details.get(name, pl.lit(None, pl.String)) for name in (*DETAILS, "ignored")}
        no_flow = records.with_columns(ignored=details.pop("ignored"))["ignored"].is_not_null()
        ignored, records = int(no_flow.sum()), records.filter(~no_flow)
        if cause := lack(self._needed, sensor.features):
            return FlowBatch(rejected=reject(records, cause), ignored=ignored)
        records = self._numbers.read(records, sensor.numbers)
        bare = pl.all_horizontal(pl.col(name).is_null() for name in sensor.numbers)
        faults = label((bare, "has none of a flow's numbers"), (_TEXT.str.contains(_TOTALS), "is a row of totals"))
        records = records.with_columns(fault=pl.coalesce("fault", faults))
        sound = pl.col("fault").is_null()
        features = {name: how.cast(pl.Float32) for name, how in sensor.features.items()}
        flows = (
            records.filter(sound)
            .with_columns(**details, **features, row="line")
            .select("line", "row", *details, *features)
        )
        return FlowBatch(flows, records.filter(~sound).select("line", "text", reason="fault"), ignored)


def _by_layout(lines: pl.DataFrame) -> Iterator[tuple[list[Sensor], pl.DataFrame]]:
    """CICFlowMeter's keys have many spellings, so its records are grouped by the keys that they have."""
    is_cic = lines["text"].str.contains(r'(?i)"\s*flow.?duration"\s*:')
    yield [ZEEK, SURICATA], lines.filter(~is_cic)
    keyed = lines.filter(is_cic).with_columns(keys=_TEXT.str.extract_all(r'"[^"]*"\s*:').list.sort().list.join("\n"))
    for keys in keyed["keys"].unique(maintain_order=True).head(_MOST_LAYOUTS):
        sensor = cicflowmeter(key.split('"')[1].lower() for key in keys.split("\n") if key.count('"') == 2)
        yield [sensor or ZEEK], keyed.filter(pl.col("keys") == keys).drop("keys")
        keyed = keyed.filter(pl.col("keys") != keys)
    yield [ZEEK], keyed.drop("keys")
