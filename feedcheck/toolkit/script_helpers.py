"""The few functions that a recorded script calls, each no longer than its elements need."""

import re
from collections.abc import Collection, Sequence

from feedcheck.toolkit.arrays import KINDS
from feedcheck.toolkit.checkers import Equality

# A stream is over after so many epochs in a row with no element.
EMPTY_PASSES = 16

_EPOCHS = f"""def epochs(loader, iterator, epoch, *told_of_it):
    yield from iterator
    last_with_data = epoch
    while (epoch := epoch + 1) <= last_with_data + {EMPTY_PASSES}:
        for each in told_of_it:
            each.set_epoch(epoch)
        for element in loader:
            last_with_data = epoch
            yield element"""
_SKIP = """def skip(iterator, count):
    for _ in itertools.islice(iterator, count):
        pass"""
_TAKE = """def take(iterator, count):
    return [{kept} for element in itertools.islice(iterator, count)]"""
_COMPARE = """def compare(expected, got):
    if not same(expected, got):
        sys.exit(f"expected {expected}\\ngot      {got}")"""
_IN_NEW_PROCESS = """def in_new_process(environment, function, *arguments):
    os.environ.update(environment)
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return pool.submit(and_end_children, function, *arguments)


def and_end_children(function, *arguments):
    try:
        return function(*arguments)
    finally:  # or this process would wait for them for ever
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

# As text, so that 1 is not 1.0, and NaN is NaN.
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

# The branches of `plain`, by the kind of value that the Freezer noted. In those with `{typed}`,
# a value keeps the name of its type, which the Freezer compares too.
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
    """A check as a script makes it. The message is the inside of an f-string."""
    return f'if {condition}:\n    sys.exit(f"{message}")'


def helpers(
    body: str,
    kinds: Collection[str],
    equality: Equality,
    ignore: Sequence[str],
    id_field: str | None,
) -> list[str]:
    """Those that `body` calls. They keep and compare elements as the Freezer and checkers do."""
    plain = _plain(kinds, ignore, for_ids=id_field is not None) if kinds or ignore else ""
    kept = "plain(element)" if plain else "element" if id_field is not None else ""
    kept = f"ids({kept})" if id_field is not None else kept or "copy.deepcopy(element)"
    is_close = equality.tolerance or "own equality" in kinds
    same = [[_SAME, _SAME_SET], [_SAME_CLOSE, _SAME_CLOSE_SET]][bool(is_close)][equality.any_order]
    near = _NEAR.format(equality.tolerance) if equality.tolerance else ""
    callers_first = {
        "in_new_process": _IN_NEW_PROCESS,
        "epochs": _EPOCHS,
        "skip": _SKIP,
        "take": _TAKE.format(kept=kept),
        "ids": _IDS.format(
            path=tuple(filter(None, (id_field or "").split("."))),
            kinds="(int, str, bytes)" if id_field else "(int,)",
        ),
        "plain": plain,
        "typed": _TYPED,
        "library_of": _LIBRARY_OF,
        "below": _BELOW,
        "compare_windows": _COMPARE_WINDOWS,
        "compare": _COMPARE_RECORDS if equality.may_lose else _COMPARE,
        "same": same,
        "close": _CLOSE.format(or_near=near),
    }
    chosen: list[str] = []
    for name, code in callers_first.items():
        if re.search(rf"(?<![\w.]){name}\(", "\n".join([body, *chosen])):
            chosen.append(code)
    return chosen


def _plain(kinds: Collection[str], ignore: Sequence[str], *, for_ids: bool) -> str:
    paths = [tuple(re.findall(r"[^.\[\]]+", path)) for path in ignore]
    # Where only ids are kept, types do not matter.
    holes = {"path": ", paths" if ignore else "", "typed": "(" if for_ids else "typed(value, "}
    lines = [
        f"def plain(value{f', paths={paths}' if ignore else ''}):",
        '    """A copy in Python\'s own types."""',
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
