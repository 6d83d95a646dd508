"""Runs with any ranks, lives, rollbacks and packings: no false alarm, and no shift that passes."""

import os
import random

import pytest

# To search further: FEEDCHECK_AUDIT_SEEDS=2000
SEEDS = range(int(os.environ.get("FEEDCHECK_AUDIT_SEEDS", 24)))
BATCH = 12


def _id_steps(draw, epochs):
    """The stream of an uninterrupted run, as (epoch, batch), and the size of its dataset."""
    remainder = draw.choice(["keep", "keep", "drop", "pad"])
    records = BATCH * draw.randint(6, 12) + (0 if remainder == "keep" else draw.randint(1, 11))
    name, is_shuffled = draw.choice([int, lambda n: n * 2**40, "id-{}".format]), draw.random() < 0.8
    steps = []
    for epoch in range(epochs):
        order = draw.sample(range(records), records) if is_shuffled else [*range(records)]
        if remainder == "pad":
            order += order[:BATCH]
        for at in range(0, len(order) - BATCH + 1, BATCH):
            steps.append((epoch, [*map(name, order[at : at + BATCH])]))
    return steps, records


def _token_steps(draw, epochs):
    """Documents, some of them boilerplate, are packed into rows: once, or anew in each epoch."""
    length, steps_in_epoch = draw.choice([24, 64, 128]), draw.randint(6, 12)
    rows, boilerplate = BATCH * steps_in_epoch, draw.choice([0, 0.1, 0.4])
    templates = [draw.choices(range(5000), k=draw.randint(40, 200)) for _ in range(3)]
    documents = []
    while sum(map(len, documents)) < rows * length:
        fresh = draw.choices(range(5000), k=draw.randint(20, 300))
        documents.append(draw.choice(templates) if draw.random() < boilerplate else fresh)
    is_repacked, steps = draw.random() < 0.5, []
    for epoch in range(epochs):
        if is_repacked:
            draw.shuffle(documents)
        text = [token for document in documents for token in document]
        packed = [text[n * length : (n + 1) * length] for n in range(rows)]
        if not is_repacked:
            draw.shuffle(packed)
        steps += [(epoch, packed[at : at + BATCH]) for at in range(0, rows, BATCH)]
    return steps, rows


def write_run(new_log, seed, *, shifted):
    """Returns the log, and the words to audit it with."""
    draw, log = random.Random(seed), new_log()
    tokens, epochs = draw.random() < 0.5, draw.choice([1, 1, 2, 3])
    # A job whose data is shifted may read on into further epochs.
    stream, records = (_token_steps if tokens else _id_steps)(draw, epochs + 2)
    total, has_epochs = len(stream) // (epochs + 2) * epochs, draw.random() < 0.7
    is_finished, stops_with_the_data = draw.random() < 0.6, draw.random() < 0.5
    end = total if is_finished else draw.randint(4, total)
    stride, first_step = draw.choice([1, 1, 16]), draw.choice([0, 1])
    # Where the log does not name it, an epoch that begins at a restart may be taken for a rewind.
    edges = range(0, total, total // epochs) if tokens and not has_epochs else ()
    replicas, is_elastic, ranks = draw.choice([1, 1, 2]), draw.random() < 0.3, draw.randint(1, 3)

    def rows(first, last, shift):
        for n in range(first, last):
            epoch, batch = stream[n + shift]
            yield (n + first_step) * stride, epoch if has_epochs else None, batch

    restarts = draw.randint(1, 4)
    faulty = draw.randint(1, restarts) if shifted else None
    # By step, for each checkpoint that is still there: how far its data is shifted.
    checkpoints, start, shift = {}, 0, 0
    for life in range(restarts + 1):
        if life:
            start = draw.choice(sorted(checkpoints)[-2:])
            shift = checkpoints[start]
            checkpoints = {step: each for step, each in checkpoints.items() if step <= start}
        if life == faulty:
            room = total - start - shift - 1 if stops_with_the_data else 5
            shift += draw.choice([n for n in range(-min(start, 5), min(room, 5) + 1) if n])
        limit = end - shift if is_finished and stops_with_the_data else end
        last = limit if life == restarts else draw.randint(min(start + 2, limit), limit)
        saves = [last - draw.choice([0, 0, 1, 3]), start + 1, start + 2]
        saves = [n for n in saves if start < n < limit and n not in edges]
        checkpoints |= dict.fromkeys(saves[:1], shift)
        ranks = draw.randint(1, 3) if is_elastic else ranks
        log.life([*rows(start, last, shift)], ranks, replicas, tokens=tokens)
    words = [f"replicas={replicas}"]
    if draw.random() < 0.5:
        words += [f"records={records}", f"finished={str(is_finished).lower()}"]
    if draw.random() < 0.3:
        reference = new_log()
        reference.life([*rows(0, draw.randint(2, total), 0)], tokens=tokens)
        words += ["--against", reference.folder]
    return log, words


@pytest.mark.parametrize("seed", SEEDS)
def test_a_correct_run_never_fails(new_log, seed):
    log, words = write_run(new_log, seed, shifted=False)
    audited = log.audit(*words)
    assert audited.results and not audited.laws("fail")
    assert {*audited.laws("error")} <= {"restarts", "cover"}


@pytest.mark.parametrize("seed", SEEDS)
def test_data_that_is_shifted_at_a_restart_never_passes(new_log, seed):
    log, words = write_run(new_log, seed, shifted=True)
    audited = log.audit(*words)
    assert audited.code in (1, 2) and {*audited.verdicts} - {"confirmed"}
