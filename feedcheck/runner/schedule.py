"""The runner: has workers do the tasks of all subjects, and gathers the report."""

import contextlib
import platform
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib import metadata

from feedcheck.core import data_folders
from feedcheck.runner.plan import Plan
from feedcheck.runner.results import Report
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.settings import Request, Settings
from feedcheck.runner.supervised import Supervised
from feedcheck.runner.task_queue import Observer, TaskQueue, Worker


@data_folders.for_one_run()
def run(
    requests: Sequence[Request],
    settings: Settings,
    observer: Observer | None = None,
    stop: threading.Event | None = None,
    worker: Worker | None = None,
) -> Report:
    """Judge every request: in child processes, or else by the given worker, on this thread.

    Setting `stop` ends the run early, with a report of what is known by then.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    stop = stop or threading.Event()
    store = CaseStore(settings.root, settings.timeout) if settings.keep_cases else None
    plans = [
        Plan(each, settings, store, in_process=bool(worker and worker.in_process))
        for each in requests
    ]
    count = min(settings.jobs, sum(len(plan.tasks) for plan in plans))
    workers = [worker] if worker else [Supervised(settings, stop) for _ in range(count)]
    queue = TaskQueue(plans, workers, observer or Observer(), stop)
    if worker:
        queue.work(worker)
    else:
        with contextlib.closing(queue.parents), ThreadPoolExecutor(settings.jobs) as threads:
            try:
                for future in [threads.submit(queue.work, each) for each in workers]:
                    future.result()
            except BaseException:
                stop.set()
                raise
    results = [plan.result(law) for plan in plans for law in plan.request.laws]
    versions = own_versions()
    return Report(
        results=results,
        seed=settings.seed,
        profile=settings.profile,
        versions=versions | {name: v for each in results for name, v in each.versions.items()},
        started=started.isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - clock, 3),
        interrupted=stop.is_set(),
        survey=settings.survey,
    )


def own_versions() -> dict[str, str]:
    ours = {name: metadata.version(name) for name in ("feedcheck", "hypothesis")}
    return {"python": platform.python_version()} | ours
