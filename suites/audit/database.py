"""A temporary DuckDB database whose queries can be interrupted with Ctrl-C."""

import concurrent.futures
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from feedcheck.core import CannotJudge

# DuckDB spills to disk when it needs more memory than this.
_MEMORY = "500MB"
# Threads are limited because each needs its own buffers within that memory.
_MOST_THREADS = 4
_TICK_SECONDS = 0.2
NEEDS_ROOM = "Set TMPDIR to a disk with room for five times the log."


class Database:
    def __init__(self, progress: Callable[[str], None]) -> None:
        import duckdb

        self.folder = Path(tempfile.mkdtemp(prefix="feedcheck-audit-"))
        self._remove = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._progress, self._doing = progress, ""
        self._failures = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.FatalException)
        self._worker = concurrent.futures.ThreadPoolExecutor(1)
        self._connection = duckdb.connect(
            self.folder / "log.duckdb",
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": _MEMORY,
                "preserve_insertion_order": False,
                "temp_directory": str(self.folder / "spilled"),
            },
        )
        self.run("SET enable_progress_bar = false; PRAGMA disable_checkpoint_on_shutdown")
        threads = self.value("SELECT current_setting('threads')")
        self.run(f"SET threads = {min(threads, _MOST_THREADS)}")

    def close(self) -> None:
        self._worker.shutdown()
        self._connection.close()
        self._remove()

    def doing(self, what: str) -> None:
        self._doing = what
        self._progress(what)

    def run(self, query: str) -> list[Any]:
        """Run a query on a worker thread, so that this thread can show progress and be stopped."""
        future = self._worker.submit(lambda: self._connection.execute(query).fetchall())
        try:
            while not concurrent.futures.wait([future], _TICK_SECONDS).done:
                self._progress(self._doing)
            return future.result()
        except self._failures as error:
            cause = str(error).partition("\n")[0]
            raise CannotJudge(f"the temporary database failed: {cause}. {NEEDS_ROOM}") from None
        finally:
            while not future.done():
                self._connection.interrupt()
                concurrent.futures.wait([future], 0.01)

    def value(self, query: str) -> Any:
        return self.run(query)[0][0]

    def put(self, table: str, columns: dict[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Create a table from these rows, through a file, which is faster than parameters."""
        path = self.folder / "rows.jsonl"
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        path.write_bytes(msgspec.json.Encoder().encode_lines(records))
        self.run(f"CREATE OR REPLACE TABLE {table} AS FROM {json_lines(path, columns)}")


def json_lines(path: Path, columns: dict[str, str]) -> str:
    """Return SQL that reads a JSON Lines file which this process has written."""
    quoted = str(path).replace("'", "''")
    return f"read_json('{quoted}', format = 'newline_delimited', columns = {columns!r})"
