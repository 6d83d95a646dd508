"""Counts the distinct ids in each epoch, which is most of an audit's work."""

from typing import NamedTuple

from feedcheck.suites.audit.database import Database

# Bitmaps are limited in size because each thread keeps its own, outside DuckDB's memory limit.
_MOST_BITS = 1 << 29


class EpochCount(NamedTuple):
    epoch: int
    first_step: int
    last_step: int
    size: int
    different: int


def count_ids(db: Database, table: str) -> tuple[list[EpochCount], int]:
    """Return the counts of each epoch, in order, and the number of distinct ids in the run."""
    spans = db.run(
        f"""SELECT epoch, min(step), max(step), count(*), min(id), max(id) FROM {table}
        GROUP BY epoch ORDER BY epoch"""
    )
    if not spans:
        return [], 0
    lowest, highest = min(span[4] for span in spans), max(span[5] for span in spans)
    room = min(_MOST_BITS, 1024 * sum(span[3] for span in spans))
    if isinstance(lowest, int) and len(spans) * (highest - lowest + 1) <= room:
        different, known = _by_bitmaps(db, table, lowest, highest)
    else:
        different, known = _by_hashing(db, table, [span[0] for span in spans])
    return [EpochCount._make((*span[:4], different[span[0]])) for span in spans], known


def _by_bitmaps(db: Database, table: str, lowest: int, highest: int) -> tuple[dict[int, int], int]:
    """Count distinct ids with one bitmap per epoch, which suits dense dataset indices."""
    rows = db.run(
        f"""WITH maps AS MATERIALIZED (
            SELECT epoch, bitstring_agg(id, {lowest}::BIGINT, {highest}::BIGINT) bits
            FROM {table} GROUP BY epoch)
        SELECT epoch, bit_count(bits), (SELECT bit_count(bit_or(bits)) FROM maps) FROM maps"""
    )
    return {epoch: different for epoch, different, _ in rows}, rows[0][2]


def _by_hashing(db: Database, table: str, epochs: list[int]) -> tuple[dict[int, int], int]:
    """Count distinct ids of any kind, giving each id a bit mask for each block of 64 epochs."""
    bits = sorted({epoch % 64 for epoch in epochs})
    counts = "".join(f", sum((mask >> {bit}) & 1)" for bit in bits)
    # DuckDB groups faster by a constant, which is enough if all epochs are in one block.
    only = epochs[0] // 64
    block = f"{only}::BIGINT" if epochs[-1] // 64 == only else "epoch >> 6"
    blocks = db.run(
        f"""SELECT block, count(*){counts} FROM (
            SELECT {block} AS block, id, bit_or(1::UBIGINT << (epoch & 63)::UBIGINT) mask
            FROM {table} GROUP BY ALL) GROUP BY block"""
    )
    different = {
        64 * block + bit: number
        for block, _, *numbers in blocks
        for bit, number in zip(bits, numbers, strict=True)
    }
    if len(blocks) == 1:
        return different, blocks[0][1]
    return different, db.value(f"SELECT count(*) FROM (SELECT 1 FROM {table} GROUP BY id)")
