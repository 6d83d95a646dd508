"""Prints every figure of docs/benchmarks.md.

python -m benchmarks [release] [split] [speed] [survey] [job] [exam] [logs] [power]
"""

import compileall
import sys

from benchmarks import exam, jobs, logs, power, releases, speed

PARTS = {
    "release": releases.side_by_side,
    "split": releases.split,
    "speed": speed.against_peers,
    "survey": speed.survey_in_parallel,
    "exam": exam.score,
    "job": jobs.beside_peers,
    "logs": logs.log_and_audit,
    "power": power.compare,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"there is no benchmark {unknown.pop()!r}. Choose from: {', '.join(PARTS)}")
    # As an installer would, so that no timed process has to compile the package.
    for folder in ("feedcheck", "fixtures", "reference", "suites"):
        compileall.compile_dir(speed.ROOT / folder, quiet=1)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
