from unittest import mock

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feditd.stream.columnar.memo import Memo


@given(st.lists(st.lists(st.none() | st.text("abc", max_size=3)), max_size=15), st.sampled_from([10_000, 1 << 20]))
def test_each_value_gets_its_own_result_whatever_came_before(batches, most_bytes):
    memo = Memo.of(str.upper, pl.String)
    with mock.patch("feditd.stream.columnar.memo._MOST_BYTES", most_bytes):
        for batch in batches:
            assert memo.column(pl.Series(batch, dtype=pl.String)).to_list() == [one and one.upper() for one in batch]


def test_a_large_batch_in_several_chunks_computes_each_value_once():
    calls = []
    memo = Memo.of(lambda text: calls.append(text) or int(text), pl.Int64)
    numbers = pl.concat([pl.int_range(60_000, eager=True).shuffle(seed) for seed in range(4)], rechunk=False)

    for some in (numbers.head(9), numbers, numbers.reverse()):
        assert memo.column(some.cast(pl.String)).to_list() == some.to_list()
    assert len(calls) == 60_000


def test_a_failure_leaves_no_wrong_result():
    memo = Memo.of(int, pl.Int64)
    with pytest.raises(ValueError, match="invalid literal"):
        memo.column(pl.Series(["1", "x"]))

    assert memo.column(pl.Series(["2", "1"])).to_list() == [2, 1]
