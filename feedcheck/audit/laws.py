"""What a real run's log must show, once the rows that restarts have voided are left out."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from feedcheck.audit.database import NO_EPOCH, Life, Run
from feedcheck.core import CannotJudge, Skip, Violation
from feedcheck.core.exceptions import Cell, Row
from feedcheck.core.phrases import counted, shortened
from feedcheck.training_log.reader import LoggedRow

_SHOWN = 4
_NEEDS_EPOCHS = "Pass the epoch to feedcheck.log."


class Options(Struct, frozen=True):
    remainder: Annotated[
        Literal["keep", "drop", "pad"],
        Meta(description="Whether less than a step of each epoch may be dropped, or repeated."),
    ] = "keep"
    order: Annotated[
        Literal["exact", "any"],
        Meta(description="Whether a step that is done again may have other records."),
    ] = "exact"


class Held(NamedTuple):
    """A law that held: on how many epochs or steps, and what the log cannot show."""

    cases: int
    not_reached: list[str]


def once(run: Run, options: Options) -> Held:
    """No record is learnt from twice in one epoch."""
    if len(run.database.execute("SELECT DISTINCT id FROM seen LIMIT 2").fetchall()) < 2:
        raise CannotJudge("the log has fewer than two different ids. Log each record's own.")
    if NO_EPOCH in (epochs := _epochs(run)):
        return _once_without_epochs(run, options, epochs)
    allowed = _widest_step(run) - 1 if options.remainder == "pad" else 0
    for epoch, again in run.repeats.items():
        if again > allowed:
            some = "SELECT id, first, last FROM seen WHERE epoch = ? AND times > 1 ORDER BY last"
            found = run.database.execute(f"{some} LIMIT {_SHOWN}", [epoch]).fetchall()
            details = [
                f"record {_shown(id)} came in step {a} and in step {b}" for id, a, b in found
            ]
            details += _restart_before(run, found[0][2])
            # Padding takes no other record's place.
            sizes = _different_records(run)
            details += _advice(run, options, again, "pad") * (sizes[epoch] == max(sizes.values()))
            summary = f"repeated {counted(again, 'record')} in epoch {epoch}"
            raise Violation("repeated", summary, details)
    return Held(len(epochs), [])


def cover(run: Run, options: Options) -> Held:
    """Each finished epoch has every record that any epoch has."""
    if NO_EPOCH in (epochs := _epochs(run)):
        raise Skip(f"the log does not say where epochs end. {_NEEDS_EPOCHS}", unavailable=True)
    is_whole = _has_the_start(run)
    in_progress = _epoch_in_progress(run)
    finished = [each for each in epochs[not is_whole :] if each < in_progress]
    if not finished:
        raise Skip(
            "the log has no epoch from its start to its end, so a missing record cannot show"
        )
    (known,) = run.database.execute(
        "SELECT count(*) FROM (SELECT 1 FROM seen GROUP BY id)"
    ).fetchone()
    sizes = _different_records(run)
    allowed = _widest_step(run) - 1 if options.remainder == "drop" else 0
    for epoch in finished:
        if (lost := known - sizes.get(epoch, 0)) > allowed:
            some = f"SELECT id FROM seen GROUP BY id HAVING NOT max(epoch = ?) LIMIT {_SHOWN}"
            names = ", ".join(_shown(id) for (id,) in run.database.execute(some, [epoch]))
            span = "SELECT min(step), max(step) FROM learnt WHERE epoch = ?"
            first, last = run.database.execute(span, [epoch]).fetchone()
            details = [f"Other epochs have {names}{', ...' * (lost > _SHOWN)}"]
            details += _restart_before(run, last + 1, first) + _advice(run, options, lost, "drop")
            raise Violation("lost", f"lost {counted(lost, 'record')} in epoch {epoch}", details)
    left_out = [f"epoch {epochs[0]}, whose start is not in the log"] * (not is_whole)
    return Held(
        len(finished), [*left_out, f"whether epoch {epochs[-1]}, the log's last, misses records"]
    )


def order(run: Run, options: Options) -> Held:
    """A step that is done again after a restart has the records that it had before."""
    if options.order == "any":
        raise Skip("option order is any")
    compared, last = 0, dict[tuple[int, int], list[Life]]()
    for life in run.lives:
        earlier = last.setdefault((life.file.header.rank, life.file.header.world_size), [])
        earlier[:] = [each for each in earlier if each.last_step >= life.first_step]
        compared += sum(_compare_redone(run, each, life) for each in earlier)
        # One that this life has redone in full has nothing more to tell.
        earlier[:] = [*(each for each in earlier if each.last_step >= life.last_step), life]
    if not compared:
        raise Skip("no step was done twice")
    return Held(compared, [])


LAWS = {"audit.once": once, "audit.cover": cover, "audit.order": order}


def _compare_redone(run: Run, before: Life, after: Life) -> int:
    span = max(before.first_step, after.first_step), min(before.last_step, after.last_step)
    pairs = zip(_steps(run, before, *span), _steps(run, after, *span), strict=False)
    compared = 0
    for (step, old), (redone, new) in pairs:
        # A life may have died between the micro-batches of its last step.
        size = min(len(old), len(new)) if step == span[1] else None
        if step != redone or sorted(old[:size], key=repr) != sorted(new[:size], key=repr):
            rows = [
                Row(f"{label}, step {number}", [Cell(shortened(str(ids), 80), "changed")])
                for label, number, ids in (("before", step, old), ("restarted", redone, new))
            ]
            how = "If a restart may shuffle anew, --set order=any."
            summary = f"step {redone} has other records on rank {after.file.header.rank}"
            raise Violation("changed", summary, [f"in {after.file.path}", how], rows)
        compared += 1
    return compared


def _steps(run: Run, life: Life, first: int, last: int) -> Iterator[tuple[int, list[Any]]]:
    query = "SELECT text FROM rows WHERE file = ? AND step BETWEEN ? AND ? ORDER BY line"
    texts = run.database.execute(query, [life.number, first, last])
    rows = (msgspec.json.decode(text, type=LoggedRow) for (text,) in texts)
    for step, own in itertools.groupby(rows, lambda row: row.step):
        yield step, [id for row in own for id in row.ids]


def _once_without_epochs(run: Run, options: Options, epochs: list[int]) -> Held:
    """A record may then come again only when all the others have come as often."""
    if len(epochs) > 1:
        raise CannotJudge("only some rows have an epoch. Pass it to every call of feedcheck.log.")
    query = "SELECT times, min(last), max(last) FROM seen GROUP BY times ORDER BY times"
    counts = run.database.execute(query).fetchall()
    (fewest, _, latest), (most, earliest, _) = counts[0], counts[-1]
    if most == fewest or (most == fewest + 1 and earliest >= latest):
        return Held(most, ["missing records, and repeats at the end: the log has no epochs"])
    if options.remainder != "keep" or not _has_the_start(run):
        raise CannotJudge(f"records repeat, which may be a new epoch. {_NEEDS_EPOCHS}")
    pick = "SELECT id FROM seen WHERE times = ? AND last = ? LIMIT 1"
    (ahead,) = run.database.execute(pick, [most, earliest]).fetchone()
    (behind,) = run.database.execute(pick, [fewest, latest]).fetchone()
    details = [
        f"Record {_shown(ahead)} had come {counted(most, 'time')} by step {earliest}, and record "
        f"{_shown(behind)} only {counted(fewest, 'time')} by the end.",
        *_restart_before(run, earliest),
        f"If a last batch is dropped or padded, --set remainder=drop or pad. {_NEEDS_EPOCHS}",
    ]
    raise Violation("repeated", "a record came again before the others had come", details)


def _different_records(run: Run) -> dict[int, int]:
    """By epoch. From the sizes of the rows, which spares a sort of every id."""
    sizes = run.database.execute("SELECT epoch, sum(size) FROM learnt GROUP BY epoch")
    return {epoch: size - run.repeats.get(epoch, 0) for epoch, size in sizes}


def _epochs(run: Run) -> list[int]:
    return sorted(epoch for (epoch,) in run.database.execute("SELECT DISTINCT epoch FROM learnt"))


def _epoch_in_progress(run: Run) -> int:
    """That of the rank which is furthest behind, among those of the job's last size."""
    ranks = run.lives[-1].file.header.world_size or 2**31
    latest = "SELECT max(epoch) AS last FROM learnt WHERE rank < ? GROUP BY rank"
    return int(run.database.execute(f"SELECT min(last) FROM ({latest})", [ranks]).fetchone()[0])


def _has_the_start(run: Run) -> bool:
    """Steps may count from 0 or from their stride."""
    query = "SELECT DISTINCT step FROM rows WHERE file = ? LIMIT 2"
    oldest = min(run.lives, key=lambda life: (life.first_step, -life.last_step))
    first, *second = (step for (step,) in run.database.execute(query, [oldest.number]))
    return bool(first <= max([1, *(each - first for each in second)]))


def _widest_step(run: Run) -> int:
    """On all ranks together."""
    sizes = "SELECT sum(size) AS size FROM learnt GROUP BY step"
    return int(run.database.execute(f"SELECT max(size) FROM ({sizes})").fetchone()[0])


def _restart_before(run: Run, step: int, since: float = float("-inf")) -> list[str]:
    start = min(life.first_step for life in run.lives)
    steps = (life.first_step for life in run.lives if life.first_step > start)
    found = max((each for each in steps if since <= each <= step), default=None)
    return [] if found is None else [f"The job was restarted at step {found}."]


def _advice(run: Run, options: Options, records: int, remainder: str) -> list[str]:
    verb = {"pad": "padded", "drop": "dropped"}[remainder]
    fits = options.remainder == "keep" and records < _widest_step(run)
    return [f"If the last batch is {verb} on purpose, --set remainder={remainder}."] * fits


def _shown(id: int | str) -> str:
    return shortened(repr(id), 60)
