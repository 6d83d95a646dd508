"""The check that each record comes at some time, where single epochs may leave some out."""

from feedcheck.core import SetAside
from feedcheck.suites.epoch.cases import Loading
from feedcheck.suites.epoch.subject import Reiterable
from feedcheck.toolkit import Anomaly, Id, counted, exit_if, ids_in

# A correct loader needs few epochs, so they are read in steps. A record that is left out of
# every second epoch at random is left out of all 48 with a chance of 2**-48.
_EPOCHS = (2, 6, 40)


def require_each_record_some_time(subject: Reiterable, case: Loading, kind: str) -> None:
    """Raise a violation of this kind if some record is missing from each of 48 epochs."""
    recorder, first = subject.recorder, subject.first_pass(case)
    records = [n for n in subject.truth(case, first) if not subject.options.is_padding(n)]
    loader, seen, names = subject.build(case), set[Id](), []
    subject.longest_pass = max(subject.longest_pass, first.count)
    read = loader.take if subject.options.endless else loader.flow
    # A buffer that is larger than the data holds several laps at once.
    extra = subject.options.overlap
    for epochs in _EPOCHS:
        with recorder.may_raise() as errors:
            take = read(epochs * first.count + extra, "batches")
        if errors:
            raise SetAside(f"the loader cannot be read for {sum(_EPOCHS)} epochs")
        names.append(take.name)
        seen.update(subject.without_padding(ids_in(take.elements), case))
        if subject.sabotaged:
            seen.difference_update(records[:1])
        if len(seen) >= len(records) or subject.sabotaged:
            break
        # A stream that has ended has dropped all that it will, but perhaps only in a few epochs.
        if take.ended and subject.options.remainder == "drop":
            raise SetAside(f"the loader has fewer than {sum(_EPOCHS)} epochs")
    anomaly = None
    if (absent := len(records) - len(seen)) > 0:
        unit = "laps" if subject.options.endless else "epochs"
        anomaly = Anomaly(kind, f"{counted(absent, 'record')} never came in {sum(_EPOCHS)} {unit}")
        if named := [n for n in records if isinstance(n, int) and n not in seen]:
            anomaly.details.append(f"These records are always left out: {named[:8]}")
    recorder.note(f"{{n for batch in {' + '.join(names)} for n in batch}}", name="came")
    count = "len(came & {*records})" if records == case.records else "len(came)"
    recorder.require(anomaly, exit_if(f"{count} < {len(records)}", "some records never came"))
