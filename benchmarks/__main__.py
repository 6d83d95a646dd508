"""Prints every figure of docs/benchmarks.md.

python -m benchmarks [speed] [survey] [power]
"""

import sys

from benchmarks import power, speed

PARTS = {"speed": speed.against_peers, "survey": speed.survey_in_parallel, "power": power.compare}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"there is no benchmark {unknown.pop()!r}. Choose from: {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
