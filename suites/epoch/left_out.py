"""The check that each record comes at some time, where single epochs may leave some out."""

from feedcheck.core import SetAside
from feedcheck.core.phrases import counted
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import Reiterable
from feedcheck.suites.programs.interpreter import execute
from feedcheck.suites.programs.language import Move, Program
from feedcheck.toolkit import Anomaly, ids_in
from feedcheck.toolkit.script_helpers import exit_if

# A correct loader needs few epochs, so few are tried first. A record that is left out of every
# second epoch at random is left out of all 48 with a chance of 2**-48.
_EPOCHS = (2, 8, 48)


def require_each_record_some_time(subject: Reiterable, case: Loading, kind: str) -> None:
    """Raise a violation of this kind if some record is missing from each of 48 epochs."""
    options, recorder, first = subject.options, subject.recorder, subject.first_pass(case)
    records = [n for n in subject.truth(case, first) if not options.is_padding(n)]
    for epochs in _EPOCHS[:1] if subject.sabotaged else _EPOCHS:
        # A buffer that is larger than the data holds several laps at once.
        count = epochs * first.count + options.overlap
        excuse = f"the loader cannot be read for {epochs} epochs"
        moves = [Move("take", count, name="batches", excuse=excuse)]
        program = Program(moves, subject.setup_for(case), crosses_epochs=not options.endless)
        (take,) = subject.on_rank(case, None, execute, program).takes
        seen = {*subject.without_padding(ids_in(take.elements), case)}
        if len(seen) >= len(records):
            break
        # A stream that has ended has dropped all that it will, but perhaps only in a few epochs.
        if take.ended and options.remainder == "drop" and not subject.sabotaged:
            raise SetAside(f"the loader has fewer than {_EPOCHS[-1]} epochs")
    anomaly = None
    if (absent := len(records) - len(seen)) > 0:
        unit = "laps" if options.endless else "epochs"
        anomaly = Anomaly(kind, f"{counted(absent, 'record')} never came in {epochs} {unit}")
        if named := [n for n in records if isinstance(n, int) and n not in seen]:
            anomaly.details.append(f"These records are always left out: {named[:8]}")
    recorder.note(f"{{n for batch in {take.name} for n in batch}}", name="came")
    came = "len(came & {*records})" if records == case.records else "len(came)"
    recorder.require(anomaly, exit_if(f"{came} < {len(records)}", "some records never came"))
