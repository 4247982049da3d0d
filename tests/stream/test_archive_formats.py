"""The bytes of chunks and segments."""

import io
import uuid

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from feditd.config import Site
from feditd.storage.encryption import Seal
from feditd.stream.archive.chunks import pack_chunks, unpack_chunks
from feditd.stream.archive.segments import Segments
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.days.classifier import ARCHIVED, Classifier
from feditd.stream.identity.resolver import Identities
from tests.logs import event, parse

HASHER = ValueHasher(bytes(32), b"secret")


def archived(ids):
    events = parse([event("ana", f"2026-03-02 09:{n % 60:02}", id=one) for n, one in enumerate(ids)])
    return Classifier(Site(), Identities(Site())).classify(events)[0][ARCHIVED.names()]


def test_a_uuid_takes_little_more_than_its_sixteen_bytes():
    (chunk,) = pack_chunks(archived([str(uuid.uuid4()) for _ in range(500)]).with_columns(stored_at=5.0), HASHER)

    assert len(chunk.data) < 500 * 19


def test_ids_come_back_as_they_were_spelled():
    one = str(uuid.uuid5(uuid.NAMESPACE_DNS, "example.com"))
    ids = [one, one.upper(), f"{{{one}}}", one.replace("-", ""), f"{one}0", one[:-1], str(uuid.UUID(int=0)), "e1", None]
    events = archived(ids).with_columns(stored_at=5.0)

    assert_frame_equal(unpack_chunks(pack_chunks(events, HASHER)), events)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "older", [pl.exclude("category"), [pl.exclude("action"), pl.col("action").cast(pl.String).cast(pl.Enum(["logon"]))]]
)
def test_segments_of_an_older_vocabulary_are_read_with_new_ones_and_a_damaged_one_is_left_out(older, order):
    segments, events, buffer = Segments(Seal(bytes(32))), archived(["e1", "e2"]), io.BytesIO()
    events = events.with_columns(
        category=pl.Series([None, "remote"]), action=pl.Series(["logon", "logoff"], dtype=ARCHIVED["action"])
    )
    events[0].select(older).write_parquet(buffer)
    both = [segments.seal.seal(buffer.getvalue()), *segments.write(events[1], 1)["segments"].values()][::order]

    assert_frame_equal(segments.open(both), events[::order])
    assert_frame_equal(segments.open([both[0], b"damaged", both[1]]), events[::order])
