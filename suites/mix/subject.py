"""Building a mixer for each rank, and reading the records that it yields."""

import gc
import inspect
import multiprocessing
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from feedcheck.core import CannotJudge, SetAside, Violation
from feedcheck.core.exceptions import FactoryRefused, Outdated, Refused
from feedcheck.suites.mix import counting
from feedcheck.suites.mix.cases import Mixture, Options, usual_weights
from feedcheck.suites.mix.fields import id_field_in
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.frozen_elements import Frozen
from feedcheck.toolkit.id_checks import IdReader
from feedcheck.toolkit.inline_source import Code
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.pipeline import Pipeline
from feedcheck.toolkit.record_ids import ids_in
from feedcheck.toolkit.recorder import Recorder
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.toolkit.seeds import seed_globals
from feedcheck.training_log.rules import replica_groups

_SUPPLIED = ["sources", "weights", "seed", "rank", "world_size"]
_FIRST_ELEMENTS, _FIRST_SIZE = 64, 2_048
_STEPS_AT_ONCE = 8_192


@dataclass
class RankStream:
    """What one rank yielded."""

    records: list[int] = field(default_factory=list)
    # The number of records in each element.
    widths: list[int] = field(default_factory=list)
    ended: bool = False


@dataclass(frozen=True)
class Outline:
    """What the first few elements show about one setting of the factory."""

    id_field: str
    batch_size: int
    # The integers in the mixer's code and attributes, such as the size of a shuffle buffer.
    numbers: list[int]


class Mixer(FactorySubject[Options]):
    """A factory `make(sources, weights, ...)` of mixtures."""

    def prepare(self) -> None:
        self.factory = Factory(self.target, _SUPPLIED)
        names = self.factory.names
        if "sources" not in names:
            raise CannotJudge(
                "the factory has no parameter `sources`. Write it as make(sources, weights), "
                "where `sources` is a list of lists of integers.",
                topic="parameter",
            )
        if ("rank" in names) != ("world_size" in names):
            raise CannotJudge("the factory must take both `rank` and `world_size`, or neither.")
        self.takes_weights, self.takes_ranks = "weights" in names, "rank" in names
        if self.options.replicas > 1 and not self.takes_ranks:
            raise CannotJudge("option replicas needs a factory with `rank` and `world_size`.")
        self.control = {
            "mix.laps": "each source had half of its records twice, in place of the others",
            "mix.independent": "every rank was built as rank 0, and each batch came twice",
        }.get(self.trial.law, "one source was given a fifth less than its share")
        self.has_failed = False
        self.extras_since: float | None = None
        self._id_field = self.options.id_field

    def first_case(self, params: dict[str, Any], sources: int) -> Mixture:
        """Return a mixture whose sources are large enough for any usual batch size."""
        sizes = [_FIRST_SIZE * (2 + source % 3) + source for source in range(sources)]
        weights = usual_weights(sources) if self.takes_weights else None
        return Mixture(sizes=sizes, weights=weights, params=params)

    def outline(self, params: dict[str, Any], sources: int) -> Outline:
        """Read the first elements of a mixture of so many sources, once for all laws."""
        case = self.first_case(params, sources)
        return self.remember(("mix outline", params, sources), lambda: self._first_look(case))

    def _first_look(self, case: Mixture) -> Outline:
        id_field, records = self.options.id_field, range(sum(case.sizes))
        recorder = Recorder()
        with OwnNumbers() as numbers:
            loader = self._build(case, 0, recorder, IdReader(id_field, recorder.history.kinds))
            try:
                numbers.read_attributes(loader.built)
                elements = _begin(loader, "first").elements
                elements += loader.take(_FIRST_ELEMENTS, "first").elements
            finally:
                _close(loader)
                self._write_script(case, [case.seed], recorder, _FIRST_SIZE)
        if not id_field and (id_field := id_field_in(elements, records)):
            loader = self._build(case, 0, recorder, IdReader(id_field, recorder.history.kinds))
            try:
                elements = loader.take(_FIRST_ELEMENTS, "first").elements
            finally:
                _close(loader)
        if not (ids := ids_in(elements)):
            raise Refused("the mixture yields nothing")
        if 2 * sum(isinstance(each, int) and each < len(records) for each in ids) < len(ids):
            raise CannotJudge(
                f"the mixture yields {ids[:4]}, which are not records of `sources`. Yield the "
                "records as they are given, or name their field with --set id_field=PATH.",
                topic="records",
            )
        return Outline(id_field, max(len(ids_in([each])) for each in elements), numbers.found())

    def read(
        self, case: Mixture, records: int, earlier_seeds: Sequence[int] = ()
    ) -> list[RankStream]:
        """Read about so many records on all ranks together. Return a stream for each rank.

        The script of the case then has these streams as `runs[-1]`, after one run for each of
        `earlier_seeds`. With option replicas, each group of ranks gives one stream.
        """
        self._id_field = self.outline(case.params, len(case.sizes)).id_field
        count, replicas = -(-records // case.world_size), self.options.replicas
        streams = []
        for rank in range(case.world_size * replicas):
            recorder = Recorder()
            try:
                streams.append(self._read_rank(case, rank, count, recorder))
            finally:
                self._write_script(case, [*earlier_seeds, case.seed], recorder, count)
        longest = max(len(stream.widths) for stream in streams)
        self.coverage.longest_stream = max(self.coverage.longest_stream, longest)
        return streams if replicas == 1 else self._one_of_each_group(streams)

    def _read_rank(self, case: Mixture, rank: int, count: int, recorder: Recorder) -> RankStream:
        stream, total = RankStream(), sum(case.sizes)
        id_field, read_ids = self._id_field, IdReader(self._id_field, recorder.history.kinds)

        def keep(element: Any) -> Frozen:
            # Millions of records pass here, so plain integers avoid the general reader.
            plain = element.get(id_field) if id_field and type(element) is dict else element
            if type(plain) is int and (plain is not element or not id_field):
                ids: Sequence[Any] = (plain,)
            elif type(plain) is list and {*map(type, plain)} == {int} and not id_field:
                ids = plain
            else:
                ids = ids_in([read_ids(element)])
            own = [n for n in ids if type(n) is int and 0 <= n < total]
            stream.records += own
            stream.widths.append(len(own))
            return 0

        loader = self._build(case, rank, recorder, keep)
        try:
            if case.epoch:
                batch_size = self.outline(case.params, len(case.sizes)).batch_size
                if not loader.take(round(3 * max(case.lap_lengths) / batch_size) + 1).ended:
                    raise SetAside(
                        "the first epoch does not end with the sources, so no second is read"
                    )
                loader.next_epoch()
            _begin(loader, "records")
            # The second limit stops a mixer that yields only empty batches or padding.
            while len(stream.records) < count and len(stream.widths) < 2 * count:
                if loader.ended:
                    break
                steps = (count - len(stream.records)) // max(*stream.widths[-8:], 1)
                loader.take(min(max(steps, 1), _STEPS_AT_ONCE), "records").elements.clear()
        finally:
            _close(loader)
        stream.ended = loader.ended
        del stream.records[count:]
        return stream

    def _build(
        self, case: Mixture, rank: int, recorder: Recorder, keep: Callable[[Any], Frozen]
    ) -> Pipeline:
        world_size = case.world_size * self.options.replicas
        sources = [list(source) for source in case.sources]
        weights = case.weights and list(case.weights)
        given = {"sources": sources, "weights": weights, "rank": rank}
        if self.sabotaged:
            given |= self._sabotaged(case)
        copies = Code("[list(each) for each in sources]")
        spelt: dict[str, Any] = {"sources": copies, "weights": case.weights}
        spelt |= {"seed": Code("seed"), "rank": Code("rank"), "world_size": world_size}
        event = recorder.note(self.factory.code(spelt, case.params), "build", name="loader")
        # Every rank gets the same global seeds, as from a trainer's `seed_everything`.
        seed_globals(case.seed)
        given |= {"seed": case.seed, "world_size": world_size}
        return Pipeline(recorder, event, self.factory.build(given, case.params), keep)

    def _sabotaged(self, case: Mixture) -> dict[str, Any]:
        """Return the wrong arguments that the control gives to the factory."""
        sources = [list(source) for source in case.sources]
        if self.trial.law == "mix.independent":
            return {"rank": 0}
        if self.trial.law == "mix.laps":
            return {"sources": [[own[at - at % 2] for at in range(len(own))] for own in sources]}
        shares = list(case.shares)
        least, most = shares.index(min(shares)), shares.index(max(shares))
        moved = len(sources[least]) // 5
        sources[most] += sources[most][:moved]
        del sources[least][-moved:]
        shares[most], shares[least] = shares[most] + shares[least] / 5, shares[least] * 4 / 5
        return {"weights": shares} if case.weights else {"sources": sources}

    def _one_of_each_group(self, streams: list[RankStream]) -> list[RankStream]:
        replicas = self.options.replicas
        read = {rank: tuple(stream.records) for rank, stream in enumerate(streams)}
        sizes = "(run.count(stream) for run in runs for stream in run)"
        self.check(exit_if(f"any(n % {replicas} for n in {sizes})", "replicas disagree"))
        self.check(f"runs = [sorted(run)[::{replicas}] for run in runs]")
        if (groups := replica_groups(read, replicas)) is None:
            starts = [f"Rank {rank} begins with {[*own[:8]]}." for rank, own in read.items()]
            summary = f"the ranks do not form groups of {replicas} that read the same records"
            raise Violation("changed", summary, starts[:8])
        return [streams[group[0]] for group in groups]

    def _write_script(self, case: Mixture, seeds: list[int], rank: Recorder, count: int) -> None:
        """Begin the case's script again, with the calls that were recorded on one rank."""
        self.recorder = Recorder()
        self.recorder.history.kinds = rank.history.kinds
        lines = ["seed_globals(seed)"]
        for event in rank.history.events:
            if event.do == "build":
                lines.append(f"loader = {event.code}")
            elif not event.name:
                lines.append(event.code)
        lines += [
            "ids_read = (n for element in iterator for n in take([element], 1)[0])",
            f"records = (n for n in ids_read if 0 <= n < {sum(case.sizes)})",
            f"return list(itertools.islice(records, {count}))",
        ]
        ranks = f"range({case.world_size * self.options.replicas})"
        self.check(f"def read(seed, rank):\n{textwrap.indent(chr(10).join(lines), '    ')}\n\n")
        self.check(f"sources = {case.sources}")
        self.check(f"runs = [[read(seed, rank) for rank in {ranks}] for seed in {seeds}]")

    def check(self, code: str) -> None:
        """Add these lines to the case's script."""
        self.recorder.note(code, "check")

    def run(self, check: Callable[[Any, Any], None], case: Mixture) -> None:
        if self.takes_weights != (case.weights is not None):
            raise Outdated("the case no longer fits the factory: only one of them has weights")
        if case.world_size > 1 and not self.takes_ranks:
            raise Outdated("the case has several ranks, but the factory takes no rank")
        try:
            check(self, case)
        except Violation:
            if not self.sabotaged:
                self.has_failed = True
            if not self.rehearsal:
                raise

    def can_tell(self, case: Mixture) -> bool:
        self.note_values(case.params)
        self.coverage.epochs = sorted({*self.coverage.epochs, case.epoch})
        return True

    def has_time_for_more(self, share: float) -> bool:
        """Return whether optional cases have used less than this share of the law's time."""
        self.extras_since = self.extras_since or time.monotonic()
        spent = time.monotonic() - self.extras_since
        return self.has_failed or spent < share * self.trial.seconds

    def describe(self, case: Mixture) -> list[str]:
        words = [f"sizes={case.sizes}"]
        if case.weights:
            words.append(f"weights={case.weights}")
        if self.takes_ranks:
            words.append(f"world_size={case.world_size * self.options.replicas}")
        if "seed" in self.factory.names:
            words.append(f"seed={case.seed}")
        if case.epoch:
            words.append(f"epoch={case.epoch}")
        return ["  ".join(words), *self.factory.describe(None, case.params)]

    def script_needs(self, case: Mixture) -> dict[str, Any]:
        needs = {"id_field": self._id_field, "uses": [counting.__name__]}
        return super().script_needs(case) | needs


def _begin(loader: Pipeline, name: str) -> Any:
    """Take the first element. A generator function can refuse its arguments only then."""
    try:
        return loader.take(1, name)
    except Violation as violation:
        if violation.evidence.exception == "ValueError" and inspect.isgenerator(loader.built):
            raise FactoryRefused(f"the factory refused: {violation.evidence.details[0]}") from None
        raise


def _close(loader: Pipeline) -> None:
    loader.close()
    if multiprocessing.active_children():  # A reference cycle may keep the workers alive.
        gc.collect()
