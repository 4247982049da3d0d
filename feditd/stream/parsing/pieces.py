"""Input in pieces of bounded size. A line costs some hundred bytes while it is read, however short it is."""

from collections.abc import Iterable, Iterator

import polars as pl

from feditd.stream.events import LINES

BLOCK_CHARS = 16 << 20
BLOCK_LINES = 1 << 20  # held at once, as text
PIECE_LINES = 1 << 16  # read at once, give or take a half


def in_pieces(lines: pl.DataFrame, weights: pl.Series | None = None) -> list[pl.DataFrame]:
    """Cut `lines` into slices that are read one at a time. `weights` says for how many lines each one counts."""
    total = lines.height if weights is None else int(weights.sum())
    # A small last piece would cost as much as some thousand lines more in the others.
    size = total // max(round(total / PIECE_LINES), 1) + 1
    if weights is None:
        return list(lines.iter_slices(size))
    lengths = (weights.cum_sum() // size).rle().struct.field("len")
    return [lines[end - length : end] for length, end in zip(lengths, lengths.cum_sum(), strict=True)]


def where(lines: pl.DataFrame, test: pl.Series) -> pl.DataFrame:
    """`filter`, without the copy that it makes of a frame's only row even if nothing changes."""
    return lines if test.all() else lines.filter(test) if test.any() else lines.clear()


def in_blocks(records: Iterable[tuple[int, str]], block_chars: int = BLOCK_CHARS) -> Iterator[pl.DataFrame]:
    """Gather numbered texts into frames of `line` and `text`."""
    records = iter(records)
    while (block := _next_block(records, block_chars)).height:
        yield block


def _next_block(records: Iterator[tuple[int, str]], block_chars: int) -> pl.DataFrame:
    numbers, texts, chars = [], [], 0
    for number, text in records:
        numbers.append(number)
        texts.append(text)
        chars += len(text)
        if chars >= block_chars or len(texts) >= BLOCK_LINES // 4:
            break
    return pl.DataFrame({"line": numbers, "text": texts}, LINES)
