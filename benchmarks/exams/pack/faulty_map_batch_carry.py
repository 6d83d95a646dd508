"""Groups 100 documents at a time and keeps only the last group's remainder."""

MAP_BATCH = 100


def make(documents, length):
    documents = list(documents)
    rest = []
    for start in range(0, len(documents), MAP_BATCH):
        tokens = [token for document in documents[start : start + MAP_BATCH] for token in document]
        whole = len(tokens) // length * length
        for at in range(0, whole, length):
            yield tokens[at : at + length]
        rest = tokens[whole:]
    if rest:
        yield rest + [0] * (length - len(rest))
