"""Yields unpadded rows with offsets, and a seq_idx that runs on from row to row."""

from itertools import accumulate, groupby


def make(documents, length):
    stream = [(number, token) for number, document in enumerate(documents) for token in document]
    for start in range(0, len(stream), length):
        cells = stream[start : start + length]
        sizes = [len(list(run)) for _, run in groupby(number for number, _ in cells)]
        yield {
            "input_ids": tuple(token for _, token in cells),
            "seq_idx": tuple(number for number, _ in cells),
            "position_ids": tuple(i for size in sizes for i in range(size)),
            "cu_seqlens": (0, *accumulate(sizes)),
        }
