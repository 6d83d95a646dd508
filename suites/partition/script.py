"""A saved partition case as a program of its own."""

from typing import TYPE_CHECKING

from feedcheck.core import CannotJudge
from feedcheck.suites.partition.cases import Split
from feedcheck.toolkit.script import Code, arguments_text, program

if TYPE_CHECKING:
    from feedcheck.suites.partition.subject import Partitioned

_START = """
def ids(element, path={path}):
    if hasattr(element, "shape"):
        element = (element.numpy() if hasattr(element, "numpy") else element).tolist()
    if hasattr(element, "keys"):
        parts = [element[path[0]]] if path else element.values()
        return [n for part in parts for n in ids(part, path[1:])]
    if path and path[0].isdigit():
        return ids(element[int(path[0])], path[1:])
    if isinstance(element, (list, tuple)):
        return [n for part in element for n in ids(part, path)]
    return [element] if type(element) is int else []


def build(rank):
    stream = subject({arguments})
    for epoch in {epochs}:
        if hasattr(stream, "set_epoch"):
            stream.set_epoch(epoch)
        if epoch < {epoch}:
            list(stream)
    return stream


records = {records}
steps = [[ids(element) for element in build(rank)] for rank in range({size})]
seen = [n for own in steps for step in own for n in step if n in records]
step_size = {size} * {tail} * max((len(step) for own in steps for step in own), default=0)
print("steps by rank:", steps)
"""
_RESUME = """
import copy

for rank in range({size}):
    stream, fresh = build(rank), build(rank)
    iterator = iter(stream)
    taken = [element for _, element in zip(range({cut}), iterator)]
    if hasattr(stream, "state_dict"):
        fresh.load_state_dict(copy.deepcopy(stream.state_dict()))
    else:
        fresh = iter(fresh)
        fresh.set_state(copy.deepcopy(iterator.get_state()))
    expected, got = (sorted(ids(list(each))) for each in (iterator, fresh))
    assert got == expected or (not expected and len(got) == len(ids(taken))), (rank, expected, got)
"""


def standalone_script(subject: "Partitioned", law: str, case: Split) -> str:
    options = subject.options
    if subject.in_runtime or law == "partition.process":
        raise CannotJudge("this case needs several processes. Share the saved case instead.")
    droppable = "(step_size or len(records) + 1) - 1" if options.remainder == "drop" else "0"
    padding = "-len(records) % (step_size or 1)" if options.remainder == "pad" else "0"
    check = {
        "partition.cover": "lost = set(records) - set(seen)\n"
        f'assert len(lost) <= {droppable}, f"lost {{lost}}"',
        "partition.disjoint": f"assert len(seen) - len(set(seen)) <= {padding}, seen",
        "partition.balance": "counts = [len(own) for own in steps]\n"
        f"assert max(counts) - min(counts) <= {int(options.balance == 'within-one')}, counts",
        "partition.resume": _RESUME.format(size=case.world_size, cut=case.cut),
    }[law]
    given = {"records": Code("list(records)"), "rank": Code("rank"), "world_size": case.world_size}
    start = _START.format(
        path=tuple(filter(None, options.id_field.split("."))),
        arguments=arguments_text(subject.factory, given, case.params),
        epoch=case.epoch,
        epochs=[case.epoch - 1] * (case.epoch and law != "partition.resume") + [case.epoch],
        records=case.records,
        size=case.world_size,
        tail=options.tail,
    )
    return program(subject, start + check, params=case.params)
