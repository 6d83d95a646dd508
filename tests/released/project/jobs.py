"""Jobs as a user of the second release wrote them. Each has one fault."""

import json
import os
import signal
import sys
from pathlib import Path

import feedcheck


def load(folder):
    path = folder / "checkpoint.json"
    return json.loads(path.read_text()) if path.exists() else {"step": 0, "position": 0}


def save(folder, step, position):
    (folder / "partial").write_text(json.dumps({"step": step, "position": position}))
    os.replace(folder / "partial", folder / "checkpoint.json")


def train(records, folder, saved, save=save):
    for step, position in enumerate(range(saved["position"], len(records)), saved["step"]):
        feedcheck.log([records[position]], step, epoch=0)
        save(folder, step + 1, position + 1)


def starts_its_data_over(records, folder):
    train(records, folder, load(folder) | {"position": 0})


def counts_from_its_restart(records, folder):
    saved = load(folder)
    train(records, folder, saved, lambda _, step, at: save(folder, step, at - saved["position"]))


def saves_in_place(records, folder):
    def in_place(folder, step, position):
        (folder / "checkpoint.json").write_text(json.dumps({"step": step, "position": position}))

    train(records, folder, load(folder), in_place)


def saves_in_two_files(records, folder):
    def two_files(folder, step, position):
        for name, value in (("position", position), ("step", step)):
            (folder / "partial").write_text(str(value))
            os.replace(folder / "partial", folder / name)

    saved = {"step": 0, "position": 0}
    if (folder / "step").exists():
        saved = {name: int((folder / name).read_text()) for name in saved}
    train(records, folder, saved, two_files)


def takes_sigterm_for_the_end(records, folder):
    def finish(*_):
        save(folder, len(records), len(records))
        sys.exit(0)

    signal.signal(signal.SIGTERM, finish)
    train(records, folder, load(folder))


def forgets_its_total(records, folder):
    total = 0
    for step in range(load(folder)["step"], len(records)):
        total += records[step] + 1
        feedcheck.log([records[step]], step, epoch=0, state=total)
        save(folder, step + 1, step + 1)


if __name__ == "__main__":
    starts_its_data_over([0, 1, 2, 3], Path(sys.argv[1]))
