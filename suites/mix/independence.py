"""The law `mix.independent`, and its cases."""

import itertools
from collections.abc import Iterator
from typing import Any

from feedcheck.core import Violation, law
from feedcheck.core.exceptions import Refused
from feedcheck.suites.mix import shares, strategies
from feedcheck.suites.mix.cases import Mixture, Options, usual_weights
from feedcheck.suites.mix.counting import workers_in_step
from feedcheck.suites.mix.subject import Mixer, RankStream
from feedcheck.toolkit.script_helpers import exit_if

# Two ranks that choose between weights of 0.9 and 0.1 agree so often with a chance below 1e-20.
_STEPS, _FEWEST_STEPS = 512, 256
_IF_SCHEDULED = (
    "A fixed schedule of sources does this on purpose. Leave this law off for such a mixer; a "
    "generator that all ranks or workers share then goes unnoticed."
)


def _drafted(subject: Mixer, params: dict[str, Any], weights: list[float], ranks: int) -> Mixture:
    case = shares.drafted(subject, params, weights, ranks)
    return Mixture(
        sizes=case.sizes, weights=case.weights, params=params, world_size=ranks, seed=case.seed
    )


def _fitted(case: Mixture, step: int) -> Mixture:
    return case.scaled(-(-_STEPS * step // max(shares.measured_length(case), 1)))


def _required(subject: Mixer) -> Iterator[Mixture]:
    for params, sources in strategies.required_settings(subject):
        for ranks in strategies.world_sizes(subject, 2, 3):
            yield _drafted(subject, params, usual_weights(sources), ranks)


def _boundary(subject: Mixer) -> Iterator[Mixture]:
    for params, sources in strategies.other_settings(subject):
        ranks = strategies.world_sizes(subject, 4)[-1]
        yield _drafted(subject, params, usual_weights(sources), ranks)


def _off(options: Options) -> str:
    if options.independent:
        return ""
    return (
        "a fixed schedule of sources breaks this law, so it runs only with --set independent=true"
    )


@law("mix.independent", strategies.search(_required, _boundary, _drafted, _fitted), off=_off)
def independent(subject: Mixer, case: Mixture) -> None:
    """Ranks and workers do not all choose the same sequence of sources."""
    batch_size = subject.outline(case.params, len(case.sizes)).batch_size
    streams = subject.read(case, _STEPS * batch_size * case.world_size)
    choices = [_choices(case, stream) for stream in streams]
    steps = min(map(len, choices))
    if steps < _FEWEST_STEPS:
        raise Refused(f"the mixture is too short: a rank has fewer than {_FEWEST_STEPS} batches")
    if subject.sabotaged:
        choices = [[batch for batch in own for _ in range(2)] for own in choices]
    subject.check(
        "source_of = {record: n for n, source in enumerate(sources) for record in source}\n"
        "choices = [[source_of[record] for record in stream] for stream in runs[-1]]"
    )
    if case.world_size > 1:
        same = "all(len(set(step)) == 1 for step in zip(*choices))"
        subject.check(exit_if(same, "all ranks choose the same sources"))
        if all(own[:steps] == choices[0][:steps] for own in choices):
            summary = f"all {case.world_size} ranks choose the same sequence of sources"
            raise _violation(summary, choices[0], "ranks")
    batches = f"list(zip(*[iter(choices[0])] * {batch_size}))"
    subject.check(exit_if(f"workers_in_step({batches})", "all workers choose the same sources"))
    if workers := workers_in_step(choices[0]):
        summary = f"{workers} workers seem to choose the same sequence of sources"
        raise _violation(summary, choices[0], "workers")


def _choices(case: Mixture, stream: RankStream) -> list[tuple[int, ...]]:
    """Return the source of each record, batch by batch."""
    source_of = [index for index, size in enumerate(case.sizes) for _ in range(size)]
    sources = map(source_of.__getitem__, stream.records)
    batches = [tuple(itertools.islice(sources, width)) for width in stream.widths]
    return batches[:-1]  # The last batch may have been cut short.


def _violation(summary: str, choices: list[tuple[int, ...]], cause: str) -> Violation:
    first = itertools.islice(itertools.chain.from_iterable(choices), 32)
    details = [f"The sources of rank 0's first records: {' '.join(map(str, first))}", _IF_SCHEDULED]
    return Violation("not-random", summary, details, cause=cause)
