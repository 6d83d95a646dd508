"""Clamps segment ids to an embedding table of 16, so later pieces in a crowded row share one."""

MAX_SEGMENTS = 16


def make(documents, length):
    tokens, segments = [], []
    for document in documents:
        rest = list(document)
        while rest:
            room = length - len(tokens)
            piece, rest = rest[:room], rest[room:]
            segment = min(segments[-1] + 1, MAX_SEGMENTS) if segments else 1
            tokens += piece
            segments += [segment] * len(piece)
            if len(tokens) == length:
                yield {"input_ids": tokens, "segment_ids": segments}
                tokens, segments = [], []
    if tokens:
        yield {"input_ids": tokens, "segment_ids": segments}
