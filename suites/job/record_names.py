"""One name for each record of a watched job, in all its runs.

An index stays the same under random augmentation, and content stays the same when a job builds
its dataset anew from the records that are left. The runs themselves show which of the two holds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from feedcheck.suites.job.observed_runs import ObservedBatch, ObservedRun
from feedcheck.toolkit import Id


class NamedRuns(NamedTuple):
    runs: list[ObservedRun]
    # For each record that is named by its content: the words by which a reader can find it.
    descriptions: dict[Id, str]

    def describe(self, id: Id) -> str:
        return self.descriptions.get(id) or f"record {id!r:.60}"


def named(runs: Sequence[ObservedRun]) -> NamedRuns:
    """The first of `runs` is the uninterrupted run, whose updates give rows their names."""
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
                words = f"row {place} of update {batch.step}{of_rank}"
                if index:
                    name, words = f"new{len(names)}", "a row that only the restart has"
                names[content], descriptions[name] = name, f"{words} ({preview} ...)"

    def renamed(run: ObservedRun) -> ObservedRun:
        watched = {
            rank: [replace(b, ids=[names.get(c, c) for c in b.contents], sampled=[]) for b in own]
            for rank, own in run.watched.items()
        }
        return replace(run, watched=watched)

    return NamedRuns([*map(renamed, runs)], {} if runs[0].logged else descriptions)


def _is_augmented_after_slicing(runs: Sequence[ObservedRun]) -> bool:
    """A slice may be a mask or a table, so it names rows only where their content cannot."""
    first, *later = ([b for own in each.watched.values() for b in own if b.ids] for each in runs)
    known = {content for batch in first for content in batch.contents}
    if all(content in known for own in later for batch in own for content in batch.contents):
        return False
    return len({repr(batch.sliced) for batch in first if batch.sliced}) > 1


def _as_sliced(run: ObservedRun) -> ObservedRun:
    """Inputs that are no slice, such as a GAN's noise and its samples, are then no records."""

    def as_sliced(batch: ObservedBatch) -> ObservedBatch:
        contents, previews = ([row[n] for row in batch.sliced] for n in (0, 1))
        return replace(batch, contents=contents, previews=previews)

    return replace(run, watched={r: [*map(as_sliced, own)] for r, own in run.watched.items()})


def _rows(batches: Iterable[ObservedBatch]) -> Iterator[tuple[ObservedBatch, Id, str]]:
    for batch in batches:
        for content, preview in zip(batch.contents, batch.previews, strict=False):
            yield batch, content, preview


def _has_stable_indices(runs: Sequence[ObservedRun]) -> bool:
    by_run = [[b for own in run.watched.values() for b in own if b.ids] for run in runs]
    if not all(batch.sampled for batches in by_run for batch in batches):
        return False
    indices_of, contents_of = defaultdict(set), defaultdict(set)
    for batch in (batch for batches in by_run for batch in batches):
        for index, content in zip(batch.ids, batch.contents, strict=True):
            if content != "":
                indices_of[content].add(index)
                contents_of[index].add(content)
    # Two equal records are no conflict, and nor are two augmentations of one record.
    shared = (indices for indices in indices_of.values() if len(indices) > 1)
    if not any(len(contents_of[index]) > 1 for indices in shared for index in indices):
        return True
    known = {content for batch in by_run[0] for content in batch.contents}
    later = [content for batches in by_run[1:] for batch in batches for content in batch.contents]
    return 2 * sum(content in known for content in later) < len(later)
