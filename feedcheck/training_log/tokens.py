"""Hashes rows of tokens for the log, which never holds the tokens themselves.

Each row gets a hash as its id. A small sample of its 32-token windows is hashed too. Windows are
sampled by their content alone, so a text gives the same hashes however it is packed into rows.
"""

import functools
import itertools
import operator
import sys
from typing import Any, NamedTuple

WINDOW = 32
# A window is kept if its hash is below HASHES // every.
HASHES = 1 << 56
_FEWEST_WINDOWS, _SPARSEST = 8, 512
_BASE, _MASK = 0x9E3779B97F4A7C15, (1 << 64) - 1
_INVERSE = pow(_BASE, -1, 1 << 64)


class Hashed(NamedTuple):
    ids: list[int]
    windows: list[int]
    # About one in this many windows was kept.
    every: int


def hash_rows(rows: Any) -> Hashed:
    """Hash each row of `rows`: nested lists, or an array or tensor with rows on its last axis."""
    if hasattr(rows, "detach") and "numpy" in sys.modules:
        rows = rows.numpy(force=True)
    if hasattr(rows, "__array__") and "numpy" in sys.modules:
        array = sys.modules["numpy"].asarray(rows)
        if array.dtype.kind in "iu" and array.ndim and array.size:
            return _hash_array(array.reshape(-1, array.shape[-1]))
    return _hash_lists(_as_lists(rows))


def _every(windows: int) -> int:
    """Return N, to keep one in N windows. N is lower for a small batch, so that some are kept."""
    return min(_SPARSEST, 1 << max((windows // _FEWEST_WINDOWS).bit_length() - 1, 0))


def _hash_array(rows: Any) -> Hashed:
    """Compute the same hashes as `_hash_lists` with numpy, whose uint64 wraps around at 2**64."""
    length, every = rows.shape[1], _every(len(rows) * max(rows.shape[1] - WINDOW + 1, 0))
    forward, back = _power_arrays(length.bit_length())
    numpy = sys.modules["numpy"]
    sums = numpy.zeros((len(rows), length + 1), "uint64")
    terms = sums[:, 1:]
    numpy.add(rows, 1, out=terms, dtype="uint64", casting="unsafe")
    terms *= forward[:length]
    terms.cumsum(axis=1, out=terms)
    hashes = sums[:, WINDOW:] - sums[:, :-WINDOW]
    hashes *= back[: hashes.shape[1]]
    chosen = hashes[hashes <= _MASK // every] >> 8
    return Hashed((sums[:, -1] >> 16).tolist(), sorted({*chosen.tolist()}), every)


def _hash_lists(rows: list[list[int]]) -> Hashed:
    every = _every(sum(max(len(row) - WINDOW + 1, 0) for row in rows))
    ids, windows, limit = [], set[int](), _MASK // every
    for row in rows:
        forward, back = _powers(len(row).bit_length())
        terms = ((token + 1) * power for token, power in zip(row, forward, strict=False))
        sums = [0, *itertools.accumulate(terms)]
        ids.append((sums[-1] & _MASK) >> 16)
        spans = zip(sums, sums[WINDOW:], back, strict=False)
        hashes = ((end - start) * power & _MASK for start, end, power in spans)
        windows.update(each >> 8 for each in hashes if each <= limit)
    return Hashed(ids, sorted(windows), every)


def _as_lists(value: Any) -> list[list[int]]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | range):
        raise TypeError(f"rows must be rows of integer tokens, not a {type(value).__name__}")
    if not value:
        return []
    if isinstance(value[0], list | tuple | range) or getattr(value[0], "ndim", None):
        return [row for part in value for row in _as_lists(part)]
    try:
        return [[*map(operator.index, value)]]
    except TypeError as error:
        raise TypeError(f"rows must hold integer tokens: {error}") from error


@functools.cache
def _powers(bits: int) -> tuple[list[int], list[int]]:
    """Return the base to the powers 1, 2, 3, ..., and to the powers 0, -1, -2, ..., mod 2**64."""

    def series(first: int, factor: int) -> list[int]:
        factors = itertools.repeat(factor, 1 << bits)
        return [*itertools.accumulate(factors, lambda a, b: a * b & _MASK, initial=first)]

    return series(_BASE, _BASE), series(1, _INVERSE)


@functools.cache
def _power_arrays(bits: int) -> list[Any]:
    return [sys.modules["numpy"].array(each, "uint64") for each in _powers(bits)]
