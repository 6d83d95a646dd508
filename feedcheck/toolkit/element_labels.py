"""Makes short labels for the batches in a failure's timeline, even for batches of tokens."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from feedcheck.core.phrases import shortened
from feedcheck.toolkit.frozen_elements import Frozen, show
from feedcheck.toolkit.record_ids import integers_by_field

_LONGEST_TEXT = 48


def text_of(element: Frozen) -> str:
    return shortened(show(element), _LONGEST_TEXT)


def labeller(elements: Sequence[Frozen], width: int) -> Callable[[Frozen], str]:
    """Return a function that gives each of these elements a distinct label of about `width`.

    If all elements fit, they are shown whole. Otherwise each shows the first and last value of the
    integer field that varies most, such as `input_ids`, with a hash if two would look alike.
    """
    distinct = list(dict.fromkeys(elements))
    texts = {text_of(each) for each in distinct}
    if len(texts) == len(distinct) and all(len(text) <= width for text in texts):
        return text_of
    values: defaultdict[str, set[int]] = defaultdict(set)
    for element in distinct:
        for path, numbers in integers_by_field(element):
            values[_field(path)].update(numbers)
    field = max(values, key=lambda name: len(values[name]), default="")
    alike = Counter(_ends(each, field) for each in distinct)

    def label(element: Frozen) -> str:
        ends = _ends(element, field)
        if ends and alike[ends] <= 1:
            return ends
        digest = hashlib.sha256(ascii(element).encode()).hexdigest()[:4]
        return f"{ends or shortened(show(element), width - 5)}#{digest}"

    return label


def _field(path: str) -> str:
    """Remove tuple positions from a field's path, because a tuple may be a batch of records."""
    return ".".join(part for part in path.split(".") if not part.isdigit())


def _ends(element: Frozen, field: str) -> str:
    numbers = [n for path, own in integers_by_field(element) if _field(path) == field for n in own]
    if len(numbers) > 2:
        return f"[{numbers[0]}, ..., {numbers[-1]}]"
    return str(numbers) if numbers else ""
