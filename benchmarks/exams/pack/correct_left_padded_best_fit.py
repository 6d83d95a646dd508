"""Packs pieces best-fit, longest first, and pads on the left with GPT-2's end-of-text id."""

PAD = 50256


def make(documents, length):
    pieces = [list(d[at : at + length]) for d in documents for at in range(0, len(d), length)]
    bins = []
    for piece in sorted(pieces, key=len, reverse=True):
        fits = [b for b in bins if sum(map(len, b)) + len(piece) <= length]
        if fits:
            max(fits, key=lambda b: sum(map(len, b))).append(piece)
        else:
            bins.append([piece])
    for held in bins:
        gap = length - sum(map(len, held))
        tokens = [token for piece in held for token in piece]
        yield {
            "input_ids": [PAD] * gap + tokens,
            "labels": [-100] * gap + tokens,
            "attention_mask": [0] * gap + [1] * len(tokens),
            "position_ids": [1] * gap + [i for piece in held for i in range(len(piece))],
            "segment_ids": [0] * gap + [len(held) - n for n, p in enumerate(held) for _ in p],
        }
