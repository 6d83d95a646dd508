"""Lets feedcheck run under torchrun, on the job's own ranks, with one report from rank 0.

Rank 0 chooses the cases and posts each call in torchrun's store. Every other rank runs those calls
in a supervised child process, so that a crash or a hang on any rank is reported.
"""

import contextlib
import functools
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from feedcheck.core import CannotJudge, calling, data_folders
from feedcheck.core.calls import activity
from feedcheck.core.child_group import ChildGroup, other_hash_seed

# Rank 0 sets this variable to tell its child processes that the other ranks are listening.
_LEADING = "FEEDCHECK_LEADS_JOB"
_POLL_SECONDS = 0.002
_ANSWER_GRACE_SECONDS = 120.0


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def led_job_size() -> int | None:
    """Return the world size if this process works for rank 0 under torchrun, or else None."""
    return int(os.environ["WORLD_SIZE"]) if _LEADING in os.environ else None


@contextlib.contextmanager
def taking_part(environment: Mapping[str, str]) -> Iterator[bool]:
    """Join the torchrun job, and yield whether this process is rank 0.

    Any other rank runs rank 0's calls until rank 0 is done, and only then yields False.
    `environment` is for the child process of such a rank.
    """
    leads = os.environ["RANK"] == "0"
    hosted_by_agent = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    with calling("connecting to torchrun's store", judged=False):
        store = _store(is_master=leads and not hosted_by_agent)
    if not leads:
        _follow(store, environment)
        yield False
        return
    os.environ[_LEADING] = "1"
    try:
        yield True
    finally:
        _post(store, None)


class LaunchedRanks(ChildGroup):
    """One child process on each of torchrun's ranks. Remote ones are reached through the store."""

    def __init__(self) -> None:
        super().__init__([other_hash_seed(0)])
        # A group that has lost a rank is replaced as a whole, under a new name.
        self.generation = int(_store().add("generations", 1))

    def attempt(
        self, timeout: float, function: Callable[..., Any], arguments: Sequence[Sequence[Any]]
    ) -> list[Any]:
        store, folders = _store(), (self.folder, data_folders.root())
        number = _post(store, (self.generation, folders, timeout, function, arguments))
        answers = super().attempt(timeout, function, arguments[:1])
        patience = time.monotonic() + timeout + _ANSWER_GRACE_SECONDS
        for rank in range(1, len(arguments)):
            answer, alive = _collect(store, f"answer/{number}/{rank}", patience)
            answers.append(answer)
            if not alive:
                self.close()
        store.delete_key(f"call/{number}")
        return answers


def join(generation: int) -> None:
    """Start the gloo process group in this rank's child process, for the loader to use."""
    with calling("starting the process group", judged=False):
        import torch.distributed as dist

        store = dist.PrefixStore(f"group/{generation}", _store())
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)


@functools.cache
def _store(is_master: bool = False) -> Any:
    import torch.distributed as dist

    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    patience = timedelta(seconds=_ANSWER_GRACE_SECONDS)
    store = dist.TCPStore(address, port, is_master=is_master, timeout=patience)
    return dist.PrefixStore(f"feedcheck/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def _post(store: Any, call: Any) -> int:
    number = int(store.add("calls", 1))
    store.set(f"call/{number}", pickle.dumps(call))
    return number


def _collect(store: Any, key: str, patience: float = float("inf"), *, keep: bool = False) -> Any:
    while not store.check([key]):
        if time.monotonic() > patience:
            raise CannotJudge("a rank did not answer. Does every rank run the same command?")
        activity.tick()
        time.sleep(_POLL_SECONDS)
    content = pickle.loads(store.get(key))
    if not keep:
        store.delete_key(key)
    return content


def _follow(store: Any, environment: Mapping[str, str]) -> None:
    rank, number = int(os.environ["RANK"]), 1
    own: ChildGroup | None = None
    current = None
    try:
        while call := _collect(store, f"call/{number}", keep=True):
            generation, (temporary, data), timeout, function, arguments = call
            if own is None or generation != current:
                if own:
                    own.close()
                if is_near := data.is_dir():  # Rank 0 is on this machine.
                    os.environ[data_folders.ROOT_VARIABLE] = str(data)
                variables = {**environment, **other_hash_seed(rank)}
                own, current = ChildGroup([variables], temporary if is_near else None), generation
            (answer,) = own.attempt(timeout, function, [arguments[rank]])
            store.set(f"answer/{number}/{rank}", pickle.dumps((answer, own.alive)))
            number += 1
    finally:
        if own:
            own.close()
