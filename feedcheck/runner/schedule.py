"""The entry point of the runner, which runs both passes and gathers the report."""

import contextlib
import platform
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib import metadata

from feedcheck.core import data_folders
from feedcheck.runner.first_pass import FirstPass
from feedcheck.runner.plan import Plan
from feedcheck.runner.results import Report
from feedcheck.runner.saved_cases import CaseStore
from feedcheck.runner.second_pass import finish_law
from feedcheck.runner.settings import Request, Settings
from feedcheck.runner.supervised import Supervised
from feedcheck.runner.workers import Dispatcher, Observer, Worker


@data_folders.for_one_run()
def run(
    requests: Sequence[Request],
    settings: Settings,
    observer: Observer | None = None,
    stop: threading.Event | None = None,
    worker: Worker | None = None,
) -> Report:
    """Test every request, and return the report.

    Laws run in child processes, unless a `worker` is given, which then runs them on this thread.
    Setting `stop` ends the run early, with a report of what is known by then.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    stop, observer = stop or threading.Event(), observer or Observer()
    store = CaseStore(settings.root, settings.timeout) if settings.keep_cases else None
    plans = [
        Plan(each, settings, store, in_process=bool(worker and worker.in_process))
        for each in requests
    ]
    if worker:
        FirstPass(plans, [worker], observer, stop).work(worker)
    else:
        _run_side_by_side(plans, settings, observer, stop)
    with contextlib.closing(worker or Supervised(settings, stop)) as only_worker:
        dispatcher = Dispatcher(only_worker, observer, stop)
        for plan in plans:
            plan.resume_budget()
            for law in plan.undecided():
                observer.decided(finish_law(plan, law, dispatcher))
    results = [plan.decided[law.id] for plan in plans for law in plan.request.laws]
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


def _run_side_by_side(
    plans: Sequence[Plan], settings: Settings, observer: Observer, stop: threading.Event
) -> None:
    count = min(settings.jobs, sum(len(plan.tasks) for plan in plans))
    workers = [Supervised(settings, stop) for _ in range(count)]
    first_pass = FirstPass(plans, workers, observer, stop)
    with contextlib.closing(first_pass.parents), ThreadPoolExecutor(settings.jobs) as threads:
        try:
            for future in [threads.submit(first_pass.work, each) for each in workers]:
                future.result()
        except BaseException:
            stop.set()
            raise


def own_versions() -> dict[str, str]:
    ours = {name: metadata.version(name) for name in ("feedcheck", "hypothesis")}
    return {"python": platform.python_version()} | ours
