"""The helper functions of a standalone script, each in the shortest form that its case needs."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence

from feedcheck.toolkit.arrays import KINDS
from feedcheck.toolkit.checkers import Equality
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.plain_values import Makeup, plain_makeup

# A stream counts as ended after this many empty epochs in a row.
EMPTY_PASSES = 16

_EPOCHS = f"""def epochs(loader, iterator, epoch, *epoch_setters):
    yield from iterator
    last_with_data = epoch
    while (epoch := epoch + 1) <= last_with_data + {EMPTY_PASSES}:
        for each in epoch_setters:
            each.set_epoch(epoch)
        for element in loader:
            last_with_data = epoch
            yield element"""
_SKIP = """def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass"""
_TAKE = """def take(iterator, count):
    return [{kept} for element in itertools.islice(iterator, count)]"""
_TAKE_SCALARS = """def take(iterator, count):
    return list(itertools.islice(iterator, count))"""
_COMPARE = """def compare(expected, got):
    if {they_differ}:
        sys.exit(f"expected {{expected}}\\ngot      {{got}}")"""
_SEEDING = {
    "random": "random.seed(seed)",
    "numpy": "numpy.random.seed(seed % 2**32)",
    "torch": "torch.manual_seed(seed)",
}

# How `take` copies an element that can be compared with `==`.
_COPIES: dict[Makeup, str] = {
    "containers": "copy.deepcopy(element)",
    "arrays": "element.tolist()",
    "tf-tensors": "element.numpy().tolist()",
    "nested-arrays": "as_lists(element)",
}
_AS_LISTS = """def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_lists, value))
    return value.tolist() if hasattr(value, "tolist") else value"""
_IN_NEW_PROCESS = """def in_new_process(environment, function, *arguments):
    os.environ.update(environment)
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return pool.submit(and_end_children, function, *arguments)


def and_end_children(function, *arguments):
    try:
        return function(*arguments)
    finally:  # Otherwise this process would wait for its workers for ever.
        for child in multiprocessing.active_children():
            child.kill()"""
_IDS = """def ids(value, path={path}):
    if isinstance(value, dict):
        return ids(value.get(path[0]), path[1:]) if path else ids(list(value.values()), path)
    if isinstance(value, tuple) and path and path[0].isdigit():
        return ids(value[int(path[0])], path[1:])
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part, path)]
    return [value] if type(value) in {kinds} and not path else []"""
_ALL_IDS = """def ids(value):{arrays}
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for part in value for number in ids(part)]
    return [value] if type(value) is int else []"""
_ARRAY_TO_LIST = """
    if hasattr(value, "dtype"):
        value = (value if hasattr(value, "tolist") else value.numpy()).tolist()"""

_COMPARE_RECORDS = """def compare(expected, got, may_lose=0):
    expected, got = (collections.Counter(itertools.chain(*side)) for side in (expected, got))
    lost, repeated = [key for key in expected - got], got - expected
    if repeated or len(lost) > may_lose:
        sys.exit(f"lost {lost} and repeated {[*repeated]}")"""

_COMPARE_WINDOWS = """def compare_windows(before, expected, got, may_lose):
    sides = [list(itertools.chain(*side)) for side in (before, expected, got)]
    if problem := beyond_the_loss(*sides, may_lose):
        sys.exit("{} {}".format(*problem))
    if len(expected) - len(got) > may_lose:
        sys.exit("the stream ends early")"""

# Values are compared as text, so that 1 differs from 1.0 and NaN equals NaN.
_SAME = """def same(expected, got):
    return pprint.saferepr(expected) == pprint.saferepr(got)"""
_SAME_SET = """def same(expected, got):
    return sorted(map(pprint.saferepr, expected)) == sorted(map(pprint.saferepr, got))"""
_CLOSE = """def close(a, b):
    if type(a) is not type(b):
        return False
    if isinstance(a, types.SimpleNamespace):
        return close(a.state, b.state) or (a.value == b.value) is True
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(close(a[key], b[key]) for key in a)
    if isinstance(a, (list, tuple)):
        return len(a) == len(b) and all(map(close, a, b))
    return repr(a) == repr(b){or_near}"""
_NEAR = " or isinstance(a, (float, complex)) and cmath.isclose(a, b, rel_tol={})"
_SAME_CLOSE = """def same(expected, got):
    return close(expected, got)"""
_SAME_CLOSE_SET = """def same(expected, got):
    left = list(got)
    for element in expected:
        index = next((i for i, each in enumerate(left) if close(element, each)), None)
        if index is None:
            return False
        del left[index]
    return not left"""

# These are the branches of `plain`, one for each kind of value that the Freezer can note. In a
# branch with `{typed}`, a value keeps the name of its type, which the laws compare too.
_TYPED = """def typed(value, content):
    return {f"<{type(value).__name__}>": content}"""
_LIBRARY_OF = """def library_of(array):
    modules = " ".join(kind.__module__ for kind in type(array).__mro__)
    return next((name for name in ("torch", "tensorflow", "jax") if name in modules), "numpy")"""
_PARTS = """    if isinstance(value, {kind}) and (parts := {function}(value)) is not None:
        return {typed}plain(parts{path}))"""
# TensorFlow deletes its attribute `python` once it is imported.
_PUBLIC_NAMES = {
    "tensorflow.python.distribute.values.PerReplica": "tensorflow.distribute.DistributedValues"
}
_ARRAY = """    if hasattr(value, "dtype") and hasattr(value, "shape"):
        array = value if hasattr(value, "tolist") else numpy.asarray(value)
        return {}"""
_WHOLE_ARRAY = "{f'<{library_of(value)} {value.dtype} {tuple(value.shape)}>': array.tolist()}"
_COLLATED = """    if isinstance(value, list) and all(hasattr(part, "shape") for part in value):
        value = tuple(value)"""
_FIELDS = """    if dataclasses.is_dataclass(value):
        stamps = (int, float, str, type(None), datetime.date)
        fields = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
        kept = {{f.name: part for f, part in fields if f.compare or not isinstance(part, stamps)}}
        return {typed}plain(kept{path}))
    if hasattr(value, "_asdict"):
        return {typed}plain(value._asdict(){path}))"""
_CONTAINERS = """    if isinstance(value, collections.abc.Mapping):
        return {key: plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))"""
_CONTAINERS_IGNORING = """    if isinstance(value, collections.abc.Mapping):
        parts = [(key, part, below(paths, key)) for key, part in value.items()]
        return {key: plain(part, rest) for key, part, rest in parts if () not in rest}
    if type(value) in (list, tuple):
        through = [path for path in paths if not path[0].isdigit()]
        parts = [(part, below(paths, index)) for index, part in enumerate(value)]
        return type(value)(plain(part, rest + through) for part, rest in parts if () not in rest)"""
_BELOW = """def below(paths, key):
    return [path[1:] for path in paths if path[0] in (str(key), "*")]"""
_OBJECT = """    if isinstance(value, (set, frozenset)):
        return {typed}sorted(map(plain, value), key=repr))
    if isinstance(value, (bytearray, memoryview)):
        return {typed}bytes(value))
    if isinstance(value, enum.Enum):
        return {typed}value.name)
    if hasattr(value, "__qualname__"):
        return {typed}value.__qualname__)
    if type(value) not in (int, float, complex, bool, str, bytes, type(None)):
        _, arguments, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        state = {typed}plain([arguments, state, list(items or ()), dict(pairs or ())]{path}))
        return {whole}"""


def exit_if(condition: str, message: str) -> str:
    """Return script code that exits if `condition` holds. `message` goes inside an f-string."""
    return f'if {condition}:\n    sys.exit(f"{message}")'


def helpers(
    body: str,
    kinds: Collection[str],
    equality: Equality,
    ignore: Sequence[str],
    id_field: str | None,
    elements: Iterable[Frozen] = (),
) -> list[str]:
    """Return the functions that `body` calls. They compare elements as the laws do.

    `kinds` are the kinds of value that the case met. If its `elements` are given and `==` tells
    them apart rightly, the helpers use `==`.
    """
    only_arrays_and_containers = set(kinds) <= {"array"} and not ignore
    is_exact = not (equality.any_order or equality.tolerance or equality.may_lose)
    makeup = None
    if only_arrays_and_containers and id_field is None and is_exact:
        makeup = plain_makeup(elements)
    if makeup:
        comparing = _plain_comparing(makeup)
    else:
        comparing = _general_comparing(kinds, equality, ignore, id_field)
    if only_arrays_and_containers and id_field == "":
        comparing["take"] = _TAKE.format(kept="ids(element)")
        comparing["ids"] = _ALL_IDS.format(arrays=_ARRAY_TO_LIST if kinds else "")
    callers_first = {
        "seed_globals": _seed_globals(),
        "in_new_process": _IN_NEW_PROCESS,
        "epochs": _EPOCHS,
        "skip": _SKIP,
        **comparing,
    }
    chosen: list[str] = []
    for name, code in callers_first.items():
        if re.search(rf"(?<![\w.]){name}\(", "\n".join([body, *chosen])):
            chosen.append(code)
    return chosen


def _seed_globals() -> str:
    """Return a function that seeds the global generators of the libraries that the case used."""
    lines = [line for module, line in _SEEDING.items() if module in sys.modules]
    return "\n    ".join(["def seed_globals(seed):", *lines])


def _plain_comparing(makeup: Makeup) -> dict[str, str]:
    return {
        "take": _TAKE_SCALARS if makeup == "scalars" else _TAKE.format(kept=_COPIES[makeup]),
        "as_lists": _AS_LISTS,
        "compare": _COMPARE.format(they_differ="expected != got"),
        "same": "def same(expected, got):\n    return expected == got",
    }


def _general_comparing(
    kinds: Collection[str], equality: Equality, ignore: Sequence[str], id_field: str | None
) -> dict[str, str]:
    needs_plain = bool(kinds or ignore)
    if id_field is None:
        kept = "plain(element)" if needs_plain else "copy.deepcopy(element)"
    else:
        kept = "ids(plain(element))" if needs_plain else "ids(element)"
    if equality.tolerance or "own equality" in kinds:
        same = _SAME_CLOSE_SET if equality.any_order else _SAME_CLOSE
    else:
        same = _SAME_SET if equality.any_order else _SAME
    compare = _COMPARE.format(they_differ="not same(expected, got)")
    near = _NEAR.format(equality.tolerance) if equality.tolerance else ""
    return {
        "take": _TAKE.format(kept=kept),
        "ids": _IDS.format(
            path=tuple(filter(None, (id_field or "").split("."))),
            kinds="(int, str, bytes)" if id_field else "(int,)",
        ),
        "plain": _plain(kinds, ignore, for_ids=id_field is not None),
        "typed": _TYPED,
        "library_of": _LIBRARY_OF,
        "below": _BELOW,
        "compare_windows": _COMPARE_WINDOWS,
        "compare": _COMPARE_RECORDS if equality.may_lose else compare,
        "same": same,
        "close": _CLOSE.format(or_near=near),
    }


def _plain(kinds: Collection[str], ignore: Sequence[str], *, for_ids: bool) -> str:
    paths = [tuple(re.findall(r"[^.\[\]]+", path)) for path in ignore]
    # Where only ids are kept, types do not matter.
    holes = {"path": ", paths" if ignore else "", "typed": "(" if for_ids else "typed(value, "}
    lines = [
        f"def plain(value{f', paths={paths}' if ignore else ''}):",
        '    """Copy a value into Python\'s own types."""',
        *(
            _PARTS.format(kind=_PUBLIC_NAMES.get(kind, kind), function=function.__name__, **holes)
            for kind, function in KINDS.items()
            if function and kind in kinds
        ),
    ]
    if "array" in kinds and for_ids:
        lines += [_COLLATED, _ARRAY.format("array.tolist()")]
    elif "array" in kinds:
        lines.append(_ARRAY.format(_WHOLE_ARRAY))
    if "fields" in kinds:
        lines.append(_FIELDS.format(**holes))
    lines.append(_CONTAINERS_IGNORING if ignore else _CONTAINERS)
    if "object" in kinds:
        whole = "state"
        if "own equality" in kinds and not for_ids:
            whole = "types.SimpleNamespace(state=state, value=copy.deepcopy(value))"
        lines.append(_OBJECT.format(whole=whole, **holes))
    return "\n".join([*lines, "    return value"])
