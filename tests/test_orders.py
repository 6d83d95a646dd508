"""Telling a shuffle from an order that a simple rule gives."""

import itertools
import random

import pytest

from feedcheck.toolkit.orders import looks_shuffled

SIZES = [0, 1, 12, 13, 17, 24, 37, 64, 65, 100, 257]


def batched(indices, size):
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def in_turn(shards, batch):
    """As a DataLoader takes batches from its workers."""
    rounds = itertools.zip_longest(*(batched(shard, batch) for shard in shards), fillvalue=[])
    return [index for batches in rounds for each in batches for index in each]


def regular_orders(size):
    indices = list(range(size))
    yield "sorted", indices
    yield "by name", sorted(indices, key=str)
    yield "from both ends", in_turn([indices[: size // 2], indices[size // 2 :][::-1]], 1)
    for parts in (2, 3, 4, 5, 8):
        strided = [indices[part::parts] for part in range(parts)]
        blocks = [indices[size * n // parts : size * (n + 1) // parts] for n in range(parts)]
        yield f"one of {parts} shards", strided[1]
        yield f"{parts} shards, one after another", [*itertools.chain(*strided)]
        yield f"stride {parts}", [index * parts % size for index in indices]
        for batch in (1, 2, 3, 4, 8):
            yield f"{parts} strided workers, batch {batch}", in_turn(strided, batch)
            yield f"{parts} contiguous workers, batch {batch}", in_turn(blocks, batch)


def through_a_buffer(size, room, draw):
    waiting, order = [], []
    for index in range(size):
        waiting.append(index)
        if len(waiting) == room:
            order.append(waiting.pop(draw.randrange(room)))
    return order + draw.sample(waiting, len(waiting))


@pytest.mark.parametrize("size", SIZES)
def test_a_regular_order_is_no_shuffle(size):
    wrong = [
        name
        for name, order in regular_orders(size)
        if looks_shuffled(order) or looks_shuffled(order[::-1])
    ]
    assert not wrong


@pytest.mark.parametrize(("size", "least"), [(12, 180), (16, 195), (24, 200), (64, 200)])
def test_a_shuffle_is_seen(size, least):
    draw = random.Random(0)
    assert sum(looks_shuffled(draw.sample(range(size), size)) for _ in range(200)) >= least


def test_partial_shuffles_are_seen():
    draw = random.Random(0)
    assert looks_shuffled(through_a_buffer(64, 4, draw))
    assert looks_shuffled(itertools.chain(*draw.sample(batched(range(128), 4), 32)))
    assert looks_shuffled(draw.sample(range(10_000), 10_000)[3::8])
    assert looks_shuffled(draw.choices(range(64), k=64))


def test_too_few_indices_say_nothing():
    assert not looks_shuffled([7, 2, 9, 0, 5, 10, 3, 8, 1, 6, 4] * 3)
