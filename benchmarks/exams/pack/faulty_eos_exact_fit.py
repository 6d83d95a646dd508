"""Appends EOS after the cut, so a document that ends exactly at a row's end overfills it."""

EOS = 2


def make(documents, length):
    row = []
    for document in documents:
        for token in document:
            if len(row) >= length:
                yield {"input_ids": row}
                row = []
            row.append(token)
        if len(document):
            row.append(EOS)
    if row:
        yield {"input_ids": row}
