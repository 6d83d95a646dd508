"""Prints every figure of docs/benchmarks.md.

python -m benchmarks [runs] [split] [speed] [job] [exam] [logs] [power]
"""

import compileall
import sys

from benchmarks import exam, jobs, logs, power, speed, whole_runs

PARTS = {
    "runs": whole_runs.certify_each,
    "split": whole_runs.split,
    "speed": speed.against_peers,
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
