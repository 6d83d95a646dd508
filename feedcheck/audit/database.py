"""A run's log in a temporary SQLite database, with the rows that restarts have voided marked."""

import contextlib
import functools
import math
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from feedcheck.core import CannotJudge
from feedcheck.training_log.reader import LogFile, log_files
from feedcheck.training_log.writer import LOG_VARIABLE

# The clocks of two machines may differ by so much.
_SKEW_SECONDS = 60.0
_ONE_EACH = "Give each job a folder of its own"
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
PRAGMA threads = 2;
CREATE TABLE rows (file, line, step, epoch, size, text, PRIMARY KEY (file, line)) WITHOUT ROWID;
CREATE TABLE files (file INTEGER PRIMARY KEY, rank, void_from);
CREATE VIEW learnt AS SELECT * FROM files CROSS JOIN rows USING (file) WHERE step < void_from;
CREATE TABLE seen (id, epoch, times, first, last, PRIMARY KEY (id, epoch)) WITHOUT ROWID;
"""
_COUNT = """
INSERT INTO seen SELECT value, epoch, count(*), min(step), max(step)
FROM learnt CROSS JOIN json_each(learnt.text, '$.ids') GROUP BY value, epoch
"""
NO_EPOCH = -(2**62)


@dataclass
class Life:
    """One file: what one rank logged from its start to its death."""

    number: int
    file: LogFile
    first_step: int = 0
    last_step: int = 0
    last_time: float = 0.0
    # A restart has voided its rows from this step on.
    void_from: float = math.inf

    def replaces(self, earlier: "Life") -> bool:
        """A job of another size takes over from all of the old ranks."""
        own, other = self.file.header, earlier.file.header
        return own.rank == other.rank or own.world_size != other.world_size


@dataclass
class Run:
    """`seen` has how often the model learnt from each record in each epoch."""

    database: sqlite3.Connection
    lives: list[Life]

    @functools.cached_property
    def repeats(self) -> dict[int, int]:
        """By epoch: how many times a record came again."""
        query = "SELECT epoch, sum(times - 1) FROM seen WHERE times > 1 GROUP BY epoch ORDER BY 1"
        return dict(self.database.execute(query))


@contextlib.contextmanager
def read_run(folder: Path) -> Iterator[Run]:
    if not folder.is_dir():
        raise CannotJudge(f"{folder} is not a folder. Name the one that {LOG_VARIABLE} named.")
    # With no name, it is a temporary file, which goes even if this process is killed.
    with contextlib.closing(sqlite3.connect("")) as database:
        try:
            database.executescript(_SCHEMA)
            lives = [Life(number, file) for number, file in enumerate(log_files(folder))]
            lives = [life for life in lives if _insert(database, life)]
            if not lives:
                raise CannotJudge(
                    f"{folder} has no log. Call feedcheck.log in the training step, and run the "
                    f"job with {LOG_VARIABLE}={folder}."
                )
            _roll_back(lives)
            files = [(life.number, life.file.header.rank, life.void_from) for life in lives]
            database.executemany("INSERT INTO files VALUES (?, ?, ?)", files)
            database.execute(_COUNT)
            yield Run(database, lives)
        except sqlite3.OperationalError as error:
            raise CannotJudge(
                f"the temporary database failed: {error}. Set TMPDIR to a disk with room for "
                "five times the log."
            ) from None


def _insert(database: sqlite3.Connection, life: Life) -> bool:
    def rows() -> Iterator[tuple[int | str, ...]]:
        for line, text, row in life.file.rows():
            if not life.last_time:
                life.first_step = row.step
            life.last_step, life.last_time = row.step, row.time or life.file.header.started or 1
            epoch = NO_EPOCH if row.epoch is None else row.epoch
            yield life.number, line, row.step, epoch, len(row.ids), text.decode()

    return database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", rows()).rowcount > 0


def _roll_back(lives: list[Life]) -> None:
    """A life whose first row has step s voids the earlier lives' rows from step s on."""
    by_rank: dict[int, Life] = {}
    by_size: dict[int, Life] = {}
    for life in reversed(lives):
        header = life.file.header
        later = [by_rank.get(header.rank), *by_size.values()]
        for other in (each for each in later if each and each.replaces(life)):
            _require_one_job(life, other)
            life.void_from = min(life.void_from, other.first_step, other.void_from)
        by_rank[header.rank] = by_size[header.world_size] = life


def _require_one_job(life: Life, later: Life) -> None:
    one, other = life.file.header, later.file.header
    names = f"{life.file.path} and {later.file.path}"
    if one.program != other.program:
        raise CannotJudge(
            f"{names} are of different jobs, {one.program} and {other.program}. {_ONE_EACH}."
        )
    if other.started < life.last_time - _SKEW_SECONDS * (one.host != other.host):
        raise CannotJudge(
            f"{names} were written at the same time, so neither is a restart of the other. "
            f"{_ONE_EACH}, and each rank its own RANK."
        )
