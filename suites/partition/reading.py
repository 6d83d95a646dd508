"""Reading the ids that one rank yields: one epoch, or a few laps of an endless stream."""

import itertools

from feedcheck.core import CannotJudge
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.stream_length import FURTHEST
from feedcheck.suites.resume.training_run import Run
from feedcheck.toolkit import Event, Id, Pipeline, ids_in

_STEPS_PER_RECORD, _SPARE_STEPS = 4, 1_000
_LAPS, _SPARE_RECORDS = 4, 64
# In an endless stream, one record may fill so many steps, as a long document does.
_STEPS_IN_A_RECORD = 8


def limit_for(case: Cut) -> int:
    """After so many steps, a pass is taken for endless."""
    return (
        FURTHEST if case.records is None else _STEPS_PER_RECORD * len(case.records) + _SPARE_STEPS
    )


def read_ids(run: Run, own_seed: bool, known: int = 0) -> Event:
    """`known` is how many records there are, in a factory's own data."""
    case = run.case
    seed = case.seed + 1009 * (run.rank or 0) if own_seed else case.seed
    pipeline = run.build("", seed, keep=run.ids_of)
    if run.options.endless:
        pipeline.epoch = case.epoch
        return _laps(run, pipeline, known or len(case.records or ()))
    limit = limit_for(case)
    if case.epoch:  # what one pass leaves behind can spoil the next
        pipeline.epoch = case.epoch - 1
        pipeline.take(limit)
        pipeline.next_epoch()
    take = pipeline.take(limit, f"rank_{run.rank}")
    if take.count == limit:
        raise CannotJudge(
            f"a rank's stream has not ended after {limit:,} steps. If it goes round for ever, "
            "--set endless=true. Otherwise give it one epoch, of less data.",
            topic="ending",
        )
    return take


def _laps(run: Run, pipeline: Pipeline, records: int) -> Event:
    """As far as a rank that had every record would need to go round several times."""
    events, name = run.recorder.history.events, f"rank_{run.rank}"
    whole = pipeline.take(1, name)
    start, seen, met = len(events), {*ids_in(whole.elements)}, len(runs_in(whole))
    while not (pipeline.ended or run.recorder.raised):
        wanted = _LAPS * (records or len(seen)) + _SPARE_RECORDS
        if met >= wanted or whole.count >= _STEPS_IN_A_RECORD * wanted:
            break
        if not records and whole.count > FURTHEST:
            raise CannotJudge(
                f"the stream has not gone round {_LAPS} times after {FURTHEST:,} steps. Give it "
                "less data, or name a field that does not count the laps with --set id_field=PATH."
            )
        part = pipeline.take(max(whole.count // 4, 1), name)
        seen.update(ids_in(part.elements))
        met += len(runs_in(part))
        whole.elements += part.elements
        whole.count += part.count
    # One event stands for all parts, so that a script has one line.
    del events[start:]
    whole.ended = pipeline.ended
    whole.code = f"{whole.code.rpartition(', ')[0]}, {whole.count + whole.ended})"
    return whole


def runs_in(take: Event) -> list[Id]:
    """Its ids, of which one that comes several times in a row counts once."""
    return [record for record, _ in itertools.groupby(ids_in(take.elements))]
