"""`feedcheck.data_folder`, and builds that hang or leak."""

import functools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import feedcheck
from feedcheck import data_folder
from feedcheck.core.data_folders import for_one_run

FILES = """
import os, pathlib, tempfile, time
import feedcheck

def write(folder, records):
    with open("writes.log", "a") as log:
        print(folder, file=log)
    if "HANG" in os.environ and not records:
        time.sleep(999)
    (folder / "rows").write_text(" ".join(map(str, records)))

def rows(records):
    folder = feedcheck.data_folder(write, records)
    return [(int(word), str(folder)) for word in (folder / "rows").read_text().split()]

def make(records):
    return Loader(rows(records))

def skips(records):
    return Skips(rows(records))

def shares(records, rank, world_size):
    with open("ranks.log", "a") as log:
        print(os.getpid(), tempfile.gettempdir(), file=log)
    return [record for record, _ in rows(records)][rank::world_size]

def full_disk(folder):
    raise OSError("no space")

def cannot_write(records):
    feedcheck.data_folder(full_disk)
"""


@pytest.fixture
def run():
    with for_one_run():
        yield


def text(folder, *args):
    (folder / "text").write_text(repr(args))


def test_each_function_and_arguments_are_written_once(run):
    calls = []

    def counted(folder, *args):
        calls.append(args)

    arguments = [(1,), (1.0,), (True,), ([1],), ({"a", "b"},), ({"b", "a"},), (1,), ()]
    threads = [threading.Thread(target=data_folder, args=(counted, *a)) for a in arguments * 3]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 6


def test_what_a_function_closes_over_tells_folders_apart(run):
    def closure(records):
        return data_folder(lambda folder: text(folder, records))

    assert closure([1]) == closure([1]) != closure([2])
    one, two = data_folder(lambda f: text(f, 1)), data_folder(lambda f: text(f, 2))
    assert [(each / "text").read_text() for each in (one, two)] == ["(1,)", "(2,)"]
    assert data_folder(functools.partial(text), 1) == data_folder(functools.partial(text), 1)


@pytest.mark.needs("numpy")
def test_arrays_that_print_alike_get_their_own_folders(run):
    import numpy

    one, other = numpy.zeros(5000), numpy.zeros(5000)
    other[2500] = 1
    assert data_folder(text, one) == data_folder(text, one.copy()) != data_folder(text, other)


def test_a_failed_write_leaves_nothing_and_is_tried_again(run):
    def half(folder):
        text(folder)
        raise OSError(str(folder))

    for _ in range(2):
        with pytest.raises(OSError) as raised:
            data_folder(half)
        assert not Path(str(raised.value)).exists()
    with pytest.raises(TypeError, match="cannot read a lock"):
        data_folder(text, threading.Lock())


def test_the_folders_go_when_a_run_in_this_process_ends(monkeypatch):
    folders = set()

    def make(records, rank, world_size):
        folders.add(data_folder(text, records))
        return records[rank::world_size]

    monkeypatch.setattr("feedcheck.core.data_folders._open_runs", [])
    asked = {"laws": ["partition.cover"], "profile": "required", "keep_cases": False}
    assert feedcheck.certify("partition", make, **asked)
    assert folders and not any(folder.parent.exists() for folder in folders)


def written(project):
    folders = (project.folder / "writes.log").read_text().splitlines()
    assert not any(os.path.exists(os.path.dirname(each)) for each in folders)
    return folders


def test_all_children_and_interpreters_of_a_run_share_the_folders(project):
    project.loaders(FILES)
    run = project.certify("make", "--law", "resume.process", "--jobs", "2")
    assert run.code == 0, run
    assert len(written(project)) == len(set(written(project)))


def test_ranks_share_the_folders_and_one_temporary_folder(project):
    project.loaders(FILES)
    flags = ["--law", "partition.process", "--profile", "quick"]
    assert project.run("certify", "partition", "loaders.py:shares", *flags).code == 0
    assert len(written(project)) == len(set(written(project)))
    lines = (project.folder / "ranks.log").read_text().splitlines()
    _, *ranks = dict(line.split() for line in lines).values()
    assert len(ranks) == 3 and len(set(ranks)) == 1


def test_it_works_under_xdist(project):
    project.loaders(FILES)
    project.write(
        "test_it.py",
        """
        import feedcheck, loaders
        laws = ["resume.exact", "resume.process"]

        @feedcheck.parametrize_with_laws("resume", loaders.make, laws=laws, profile="quick")
        def test_law(law):
            law.check()
        """,
    )
    assert "2 passed" in project.python("-m", "pytest", "-n", "2", "test_it.py").stdout
    assert written(project)


def test_a_script_needs_no_feedcheck_for_it(project):
    project.loaders(FILES)
    case = project.certify("skips").result["saved_as"]
    assert project.run("replay", case, "--script", "show.py").code == 1
    for flags in ([], ["-S", "-E"]):  # with feedcheck, and with the standard library alone
        done = project.python(*flags, "show.py")
        assert (done.returncode, done.stderr[:8]) == (1, "expected"), done.stderr
    assert written(project)


def test_a_write_that_raises_is_an_error_that_names_it(project):
    project.loaders(FILES)
    result = project.certify("cannot_write").result
    assert result["status"] == "error"
    assert "OSError: no space (in data_folder(full_disk))" in result["reason"]


def test_a_hung_build_costs_its_case_and_is_named(project):
    project.loaders(FILES)
    project.environment["HANG"] = "1"
    run = project.certify("make", "--law", "resume.json", "--timeout", "1", "--jobs", "1")
    assert run.statuses == {"exact": "pass", "json": "pass"}, run
    assert "no answer from the factory, given records=[], in data_folder(write)" in run.output
    assert len(written(project)) == len(set(written(project)))


def test_a_child_is_replaced_before_it_runs_out_of_files(project):
    project.loaders(
        """
        import os

        def leaks(records):
            os.open(os.devnull, os.O_RDONLY)
            return Loader(records)
        """
    )
    command = f'ulimit -n 128; exec "{sys.executable}" -m feedcheck "$@"'
    arguments = ["certify", "resume", "loaders.py:leaks", "--profile", "quick"]
    done = subprocess.run(
        ["bash", "-c", command, "-", *arguments], cwd=project.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "many cuts of a long stream, because loaders leave files" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/shm")
def test_shared_memory_that_is_freed_at_exit_is_freed(project):
    project.loaders(
        """
        import atexit, os, tempfile

        file, path = tempfile.mkstemp(dir="/dev/shm")
        atexit.register(os.unlink, path)
        open("path", "w").write(path)
        """
    )
    assert project.certify("Loader").code == 0
    assert not os.path.exists((project.folder / "path").read_text())
