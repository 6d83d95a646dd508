"""Giving each record of a watched job a name that is the same in all of the job's runs.

A record's index stays the same under random augmentation. Its content stays the same when a job
builds a new dataset from the records that are left. The runs show which of the two can be used.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from feedcheck.suites.job.observed_runs import ObservedBatch, ObservedRun
from feedcheck.toolkit.frozen_elements import Id


class NamedRuns(NamedTuple):
    """Runs in which the same record has the same id."""

    runs: list[ObservedRun]
    # A record that is named by its content has a description by which a reader can find it.
    descriptions: dict[Id, str]

    def describe(self, id: Id) -> str:
        return self.descriptions.get(id) or f"Record {id!r:.60}"


def named(runs: Sequence[ObservedRun]) -> NamedRuns:
    """Give each record the same id in all of these runs, of which the first is uninterrupted.

    Without stable indices, a row is named after its place in that run: u3r1 is row 1 of update 3.
    """
    if _has_stable_indices(runs):
        return NamedRuns([*runs], {})
    if _is_augmented_after_slicing(runs):
        runs = [*map(_as_sliced, runs)]
    names: dict[Id, Id] = {}
    descriptions: dict[Id, str] = {}
    for index, run in enumerate(runs):
        for rank, batches in run.watched.items():
            places: dict[int, int] = defaultdict(int)
            of_rank = f" of rank {rank}" if len(run.watched) > 1 else ""
            for batch, content, preview in _rows(batches):
                place, places[batch.step] = places[batch.step], places[batch.step] + 1
                if content in names or isinstance(content, int):
                    continue
                name = f"u{batch.step}r{place}" + (f"@{rank}" if of_rank else "")
                words = f"Row {place} of update {batch.step}{of_rank}"
                if index:
                    name, words = f"new{len(names)}", "A row that only the restart has"
                names[content] = name
                descriptions[name] = descriptions[content] = f"{words} (values {preview} ...)"

    def renamed(run: ObservedRun) -> ObservedRun:
        watched = {
            rank: [replace(b, ids=[names.get(c, c) for c in b.contents], sampled=[]) for b in own]
            for rank, own in run.watched.items()
        }
        return replace(run, watched=watched)

    return NamedRuns([*map(renamed, runs)], {} if runs[0].logged else descriptions)


def _is_augmented_after_slicing(runs: Sequence[ObservedRun]) -> bool:
    """Whether rows differ from run to run, so that they must be named before their augmentation.

    This is the last resort, since a slice of a tensor may also be a mask or a lookup table.
    """
    first, *later = ([b for own in each.watched.values() for b in own if b.ids] for each in runs)
    known = {content for batch in first for content in batch.contents}
    if all(content in known for own in later for batch in own for content in batch.contents):
        return False
    return len({repr(batch.sliced) for batch in first if batch.sliced}) > 1


def _as_sliced(run: ObservedRun) -> ObservedRun:
    """Name the run's rows as the job sliced them. Other inputs, such as noise, get no names."""

    def as_sliced(batch: ObservedBatch) -> ObservedBatch:
        contents, previews = ([row[n] for row in batch.sliced] for n in (0, 1))
        return replace(batch, contents=contents, previews=previews)

    return replace(run, watched={r: [*map(as_sliced, own)] for r, own in run.watched.items()})


def _rows(batches: Iterable[ObservedBatch]) -> Iterator[tuple[ObservedBatch, Id, str]]:
    for batch in batches:
        for content, preview in zip(batch.contents, batch.previews, strict=False):
            yield batch, content, preview


def _has_stable_indices(runs: Sequence[ObservedRun]) -> bool:
    """Whether each index in the dataset stands for the same record in all of these runs."""
    by_run = [[b for own in run.watched.values() for b in own if b.ids] for run in runs]
    if not all(batch.sampled for batches in by_run for batch in batches):
        return False
    indices_of, contents_of = defaultdict(set), defaultdict(set)
    for batch in (batch for batches in by_run for batch in batches):
        for index, content in zip(batch.ids, batch.contents, strict=True):
            if content != "":
                indices_of[content].add(index)
                contents_of[index].add(content)
    # One content may have two indices (equal records), and one index two contents (augmentation).
    # Only both at once suggest that the dataset was rebuilt.
    shared = (indices for indices in indices_of.values() if len(indices) > 1)
    if not any(len(contents_of[index]) > 1 for indices in shared for index in indices):
        return True
    known = {content for batch in by_run[0] for content in batch.contents}
    later = [content for batches in by_run[1:] for batch in batches for content in batch.contents]
    return 2 * sum(content in known for content in later) < len(later)
