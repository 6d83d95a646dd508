"""Traces each tensor back to the DataLoader batch that it was made from."""

import contextlib
import functools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import overrides
from torch.utils.data import IterableDataset, Subset, dataloader

from feedcheck.watch.hooks import arrays_in, guarded, leaves, listeners
from feedcheck.watch.listener import Arrays, Epoch, Fetch

# This is keyed by a tensor's id, since an attribute on the tensor would end up in checkpoints.
_sources: dict[int, tuple[Any, tuple[Fetch, ...]]] = {}
_passes: "weakref.WeakKeyDictionary[Any, _Pass]" = weakref.WeakKeyDictionary()
_JOINS = (torch.cat, torch.concat, torch.concatenate, torch.stack, torch.vstack)
_CUTS = {"__getitem__", "index_select", "narrow", "split", "chunk", "tensor_split"}


def sources_of(tensors: Iterable[Any], *, joined: bool = False) -> tuple[Fetch, ...]:
    """Return the batches that these tensors were made from.

    The newest batch wins, since a hidden state or a running mean carries older ones along.

    A loader's batch wins over a slice, and a wide slice over a narrow one, such as its indices.
    """
    found = []
    for tensor in tensors:
        entry = _sources.get(id(tensor)) or _sources.get(id(tensor._base))
        if entry:
            found.append(entry[1])
    best = max(found, key=lambda each: (_weight(each), each[-1].serial, len(each)), default=())
    if joined:
        return oldest_first(f for each in found if _weight(each) == _weight(best) for f in each)
    return best


def _weight(fetches: tuple[Fetch, ...]) -> float:
    return fetches[-1].slice_width or math.inf


def oldest_first(fetches: Iterable[Fetch]) -> tuple[Fetch, ...]:
    return tuple(sorted(set(fetches), key=lambda fetch: fetch.serial))


def mark(value: Any, fetches: tuple[Fetch, ...]) -> None:
    """Note that the tensors in `value` were made from these batches."""
    for tensor in tensors_in(value) if fetches else ():
        if not isinstance(tensor, torch.nn.Parameter):
            forget = functools.partial(_sources.pop, id(tensor))
            _sources[id(tensor)] = weakref.ref(tensor, forget), fetches


def tensors_in(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


class Follower(overrides.TorchFunctionMode):  # type: ignore[misc]
    """A torch function mode that marks each operation's result with the batches of its inputs."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        result = function(*arguments, **(named or {}))
        if not torch.compiler.is_compiling():
            _pass_on(function, arguments, named, result)
        return result


@guarded
def _pass_on(function: Any, arguments: Any, named: Any, result: Any) -> None:
    if not isinstance(result, torch.Tensor | tuple | list):
        return
    joined = any(function is each for each in _JOINS)
    sources = sources_of(tensors_in((arguments, named)), joined=joined)
    mark(result, sources)
    is_cut = listeners[0].follows_slices and getattr(function, "__name__", "") in _CUTS
    if is_cut and arguments and not (sources and not sources[-1].slice_width):
        for part in tensors_in(result):
            _mark_slice(arguments[0], part)


def _mark_slice(whole: Any, part: Any) -> None:
    has_whole_rows = part.ndim and part.ndim == whole.ndim and part.shape[1:] == whole.shape[1:]
    if has_whole_rows and part.numel() and len(part) < len(whole) and not whole.requires_grad:
        mark(part, (Fetch(Epoch(), {"": part.detach()}, slice_width=part[0].numel()),))


def pause_following() -> Any:
    """Take `Follower` off torch's stack of modes, and return it for `resume_following`."""
    if isinstance(overrides._get_current_function_mode(), Follower):
        return overrides._pop_mode()
    return None


def resume_following(mode: Any) -> None:
    if mode is not None:
        overrides._push_mode(mode)


def start_following() -> None:
    """Put `Follower` on torch's stack of modes, unless the job is inside a mode of its own.

    That mode would pop `Follower` when its block ends. torch's device mode is harmless.
    """
    stack = overrides._get_current_function_mode_stack()
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and all(type(mode).__name__ == "DeviceContext" for mode in stack):
        overrides._push_mode(Follower())


class _Pass:
    """Remembers which indices one DataLoader iterator asked for, to match them to its batches."""

    def __init__(self, loader: Any) -> None:
        self.epoch = _epoch_of(loader)
        self.epoch.workers = loader.num_workers
        self.dataset = loader.dataset
        self.is_batched = loader.batch_sampler is not None
        # Workers may deliver out of order, and then a batch cannot be paired with its indices.
        self.has_indices = getattr(loader, "in_order", True) and not _is_iterable(loader.dataset)
        # This is keyed by the number of the worker's task, or by None if there are no workers.
        self.requested: dict[int | None, Any] = {}

    def fetch(self, task: int | None, arrays: Arrays) -> Fetch:
        self.epoch.batches_fetched += 1
        requested = self.requested.pop(task, None)
        if requested is None or not self.has_indices:
            return Fetch(self.epoch, arrays)
        if not (self.is_batched or isinstance(requested, list)):
            requested = [requested]
        try:
            sampled = [*map(operator.index, requested)]
        except TypeError:  # A sampler may yield keys of any type.
            return Fetch(self.epoch, arrays)
        indices = [_in_whole_dataset(self.dataset, each) for each in sampled]
        return Fetch(self.epoch, arrays, indices, sampled)


def _is_iterable(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset)


def _in_whole_dataset(dataset: Any, index: int) -> int:
    """Translate an index through any Subsets, since a job may resume on a Subset of its data."""
    while isinstance(dataset, Subset):
        dataset, index = dataset.dataset, operator.index(dataset.indices[index])
    return index


def _epoch_of(loader: Any) -> Epoch:
    samplers: list[Any] = []
    sampler = loader.batch_sampler
    if sampler is None:
        sampler = loader.sampler
    # Samplers wrap one another, as accelerate's and Lightning's do.
    while sampler is not None and all(sampler is not each for each in samplers):
        samplers.append(sampler)
        sampler = getattr(sampler, "batch_sampler", getattr(sampler, "sampler", None))
    if any(getattr(each, "replacement", False) is True for each in samplers):
        return Epoch(with_replacement=True)
    if _is_iterable(loader.dataset) or not hasattr(loader.dataset, "__len__"):
        return Epoch()
    chosen = samplers[-1]
    if isinstance(chosen, torch.utils.data.SubsetRandomSampler):
        return Epoch(len(chosen.indices))
    if isinstance(chosen, list | range):
        return Epoch(len(chosen))
    plain = {"BatchSampler", "RandomSampler", "SequentialSampler"}
    reads_all = all(type(each).__name__ in plain for each in samplers)
    return Epoch(len(loader.dataset), reads_all=reads_all)


@guarded
def _begin(iterator: Any, loader: Any) -> None:
    _passes[iterator] = _Pass(loader)


@guarded
def _requested(iterator: Any, indices: Any) -> None:
    if iterator in _passes:
        # Some batch samplers yield one list, which they clear and fill again.
        kept = [*indices] if isinstance(indices, list) else indices
        _passes[iterator].requested[getattr(iterator, "_send_idx", None)] = kept


@guarded
def _fetched(iterator: Any, batch: Any) -> None:
    if iterator not in _passes:
        return
    task = iterator._rcvd_idx - 1 if hasattr(iterator, "_rcvd_idx") else None
    # The Fetch holds aliases, so that it does not keep alive the tensors that refer to it.
    arrays = {name: each.detach() for name, each in arrays_in(batch, torch.Tensor).items()}
    fetch = _passes[iterator].fetch(task, arrays)
    mark(batch, (fetch,))
    listeners[0].fetched(fetch)
    if listeners[0].follows_transforms:
        start_following()


@guarded
def _exhausted(iterator: Any) -> None:
    if iterator not in _passes:
        return
    ended = _passes[iterator]
    if listeners[0].asks_stream_lengths and _is_iterable(ended.dataset):
        # Many streams have no length, and each library raises an error of its own for that.
        with contextlib.suppress(Exception):
            ended.epoch.stream_length = len(ended.dataset)
    listeners[0].exhausted(ended.epoch)


def install() -> None:
    """Wrap the base class of DataLoader's iterators, which StatefulDataLoader uses too."""
    base = dataloader._BaseDataLoaderIter
    create, reset, next_index, fetch = base.__init__, base._reset, base._next_index, base.__next__

    def watched_create(self: Any, loader: Any) -> None:
        create(self, loader)
        _begin(self, loader)

    def watched_reset(self: Any, loader: Any, *arguments: Any, **named: Any) -> None:
        reset(self, loader, *arguments, **named)
        _begin(self, loader)

    def watched_next_index(self: Any) -> Any:
        indices = next_index(self)
        _requested(self, indices)
        return indices

    def watched_fetch(self: Any) -> Any:
        mode = pause_following()
        try:
            batch = fetch(self)
        except StopIteration:
            _exhausted(self)
            raise
        finally:
            resume_following(mode)
        _fetched(self, batch)
        return batch

    base.__init__, base._reset = watched_create, watched_reset
    base._next_index, base.__next__ = watched_next_index, watched_fetch
