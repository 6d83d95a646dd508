"""Where the cases of a law that cuts come from: short streams at every cut, and then long ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from feedcheck.core import Cases, Skip
from feedcheck.suites.resume import required_cases as required
from feedcheck.suites.resume.cases import Cut
from feedcheck.suites.resume.long_streams import (
    SHARE,
    Ladders,
    Reach,
    along_every_pipeline,
    long_cases,
)
from feedcheck.suites.resume.pipelines import fresh_cuts, is_affordable, listed_pipelines, pipelines
from feedcheck.suites.resume.programs import EXACT, Program
from feedcheck.suites.resume.required_cases import EVERY_CUT_UP_TO, WHOLE_REST_UP_TO
from feedcheck.suites.resume.shrinking import pipeline_of, smaller
from feedcheck.suites.resume.stream_length import OWN_DATA_LIMIT
from feedcheck.suites.resume.subject import Resumable
from feedcheck.suites.resume.variants import draw_for
from feedcheck.toolkit import run_of

_EPOCHS_AFTER, _DRAWN_CUTS, _FEW_COMBINATIONS = 3, 2, 12
_EDGES = [run_of(3), run_of(2), run_of(8, first=0), run_of(1), []]


@dataclass(frozen=True)
class Search:
    # The cases that the law makes of a cut.
    variants: Callable[[Resumable, Cut], Iterable[Cut]] = lambda _, case: [case]
    # Whether every pipeline is cut in full, and in its last steps however long it is.
    to_the_end: bool = False
    # Whether a state is also saved after StopIteration.
    at_the_end: bool = False
    reach: Reach = Reach()  # noqa: RUF009 - it is a tuple
    # The program that is run at every cut of a long stream, in one pass.
    scanned: Program | None = None
    # The law's cases in a dimension that only it has, such as the number of restarts.
    own_dimension: Callable[[Ladders], Iterator[Cut]] = lambda _: iter(())

    def cases(self) -> Cases[Resumable, Any]:
        return Cases(
            pipelines,
            self.boundary,
            self.sweep,
            smaller,
            _at_its_positions,
            required=self._required,
            overlaps=_in_resume_epochs,
            fresh=fresh_cuts if self.scanned is EXACT else lambda _: (),
        )

    def _required(self, subject: Resumable) -> Iterator[Cut]:
        if self.scanned is EXACT:
            yield from required.required_for_exact(subject)
            return
        if subject.trial.law == "resume.json" and subject.options.json == "off":
            raise Skip("option json is off")
        for case in required.required_cuts(subject, self.to_the_end, self.scanned):
            yield from self.variants(subject, case)
        for case in self._after_the_end(subject, required.first_pipeline(subject)[0]):
            yield from self.variants(subject, case)

    def boundary(self, subject: Resumable) -> Iterator[Cut]:
        short = listed_pipelines(subject, [run_of(5)])
        # Long streams can take all the time of a slow subject, and drawn cases meet only a few of
        # many combinations. The required cases have already met most of few.
        if len(subject.factory.combinations) > _FEW_COMBINATIONS:
            yield from short
        yield from along_every_pipeline(subject, SHARE, self.own_dimension)
        yield from long_cases(subject, self.reach, self.scanned)
        yield from short
        yield from listed_pipelines(subject, _EDGES)

    def sweep(self, subject: Resumable, origin: Cut) -> Iterator[Cut]:
        """A bare pipeline stands for its cuts. Any other case is only fitted to its stream."""
        if not is_affordable(subject, origin):
            return
        if origin == pipeline_of(origin):
            for case in self._cuts_of(subject, origin):
                yield from self.variants(subject, case)
            return
        case = origin
        if not origin.window:  # which spares the counting of a long stream
            stream = required.stream_of(subject, origin)
            if stream.ends and (origin.cut > stream.last_cut or origin.ended):
                case = replace(origin, cut=stream.last_cut)
        is_the_laws_own = type(case) is not type(pipeline_of(case))
        yield from [case] if is_the_laws_own else self.variants(subject, case)

    def _cuts_of(self, subject: Resumable, case: Cut) -> Iterator[Cut]:
        stream, options = subject.stream(case), subject.options
        last = stream.last_cut
        if options.named_cuts:
            cuts = [cut for cut in options.named_cuts if cut <= last or not stream.ends]
            yield from (replace(case, cut=cut) for cut in cuts)
            return
        draw = draw_for(case, (last, case.records and case.records[0]))
        is_short = last <= (WHOLE_REST_UP_TO if options.cuts == "all" else EVERY_CUT_UP_TO)
        if is_short:
            # Another seed matters only if it gives another stream.
            if (key := (repr(replace(case, seed=0)), stream.hash)) in subject.swept:
                return
            subject.swept.add(key)
            cuts = [*range(last + 1)]
        elif last <= OWN_DATA_LIMIT:
            cuts = [1, last - 1, last, *(draw.randrange(last) for _ in range(_DRAWN_CUTS))]
        else:
            cuts = [1, last - 1]
        yield from (replace(case, cut=cut) for cut in cuts)
        if self.scanned is EXACT and last <= WHOLE_REST_UP_TO:
            yield replace(case, opened=False)
        if not (stream.ends and stream.has_epochs and 0 < last <= WHOLE_REST_UP_TO):
            return
        yield replace(case, cut=draw.randint(1, last), epoch=draw.choice([1, 1, 2, 3]))
        if case.seed or stream.violation:
            return
        yield from self._after_the_end(subject, case)
        # What a restart has left behind may show only when a later epoch is planned. A fault that
        # a plain restart shows there is for resume.epochs.
        is_wanted = self.scanned is not EXACT and 2 < last <= EVERY_CUT_UP_TO
        if is_wanted and subject.holds("resume.epochs", case):
            yield replace(case, cut=1, epochs_after=_EPOCHS_AFTER)

    def _after_the_end(self, subject: Resumable, case: Cut) -> Iterator[Cut]:
        """A state from there holds what is carried into the next epoch, which no other cut has."""
        stream = subject.stream(case)
        is_in_reach = stream.ends and stream.has_epochs and 0 < stream.length <= WHOLE_REST_UP_TO
        is_wanted = self.at_the_end and subject.holds("resume.epoch-end", case)
        if is_wanted and is_in_reach and not stream.violation:
            yield replace(case, cut=stream.length, ended=True)


def _at_its_positions(subject: Resumable, case: Cut) -> Iterator[Cut]:
    for cut in case.positions():
        yield case.to(Cut, cut=cut, opened=True, ended=False, epochs_after=0)


def _in_resume_epochs(subject: Resumable, case: Cut) -> Iterator[tuple[str, Cut]]:
    """A fault in a later epoch was most likely declared for that law."""
    if case.epoch and subject.trial.law != "resume.epochs":
        whole = replace(case, window=None)
        yield from (("resume.epochs", each) for each in _at_its_positions(subject, whole))


EXACT_CUTS = Search(
    reach=Reach(cut=2**16, records=4_096, epochs=64, every_cut=required.LONG_RUN, share=2 * SHARE),
    scanned=EXACT,
).cases()
