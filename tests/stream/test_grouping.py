import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from feditd.stream.columnar.grouping import Runs, find, ordered

SCHEMA = {"person": pl.Int64, "day": pl.Int32, "mark": pl.UInt32, "other": pl.UInt32, "count": pl.UInt32}
NAMES = list(SCHEMA)[:-1]
_marks = st.sampled_from([0, 7, 2**32 - 1])
_rows = st.tuples(
    st.sampled_from([-(2**63), 0, 1, 2**63 - 1]), st.sampled_from([-3, 84_000]), _marks, _marks, st.integers(0, 9)
)
frames = st.lists(_rows, max_size=40).map(lambda rows: pl.DataFrame(rows, SCHEMA, orient="row"))


@given(frames)
def test_sorting_and_summing_agree_with_polars(rows):
    summed = Runs(ordered(rows, NAMES), NAMES).table(count=np.add)

    assert_frame_equal(summed, rows.group_by(NAMES).sum().sort(NAMES))


@given(frames, frames)
def test_finding_agrees_with_a_join(rows, among):
    among = among.unique(NAMES, maintain_order=True)
    joined = rows.join(among.with_row_index(), NAMES, "left", maintain_order="left")

    assert find(rows, among, NAMES).tolist() == joined["index"].cast(pl.Int64).fill_null(-1).to_list()
