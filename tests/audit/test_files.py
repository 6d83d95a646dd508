"""Logs as they arrive: with gaps, copied, gzipped, damaged, or of two jobs."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest


def steps(first, last):
    return [(n, n // 5, [*range(n % 5 * 6, n % 5 * 6 + 6)]) for n in range(first, last)]


def test_a_missing_rank_is_an_error_and_no_loss(log):
    log.life(steps(0, 12), ranks=3)[1].unlink()
    audited = log.audit()
    assert audited.code == 2 and "rank 1, steps 0 to 11" in audited.text


def test_a_missing_life_is_an_error_and_no_loss(log):
    log.life(steps(0, 7))
    log.life(steps(9, 20))
    audited = log.audit()
    assert audited.outcome == (2, ["log", "restarts"]) and "rank 0, steps 7 to 8" in audited.text


def test_steps_that_only_other_ranks_have_are_a_gap_unless_the_job_was_just_killed(new_log):
    for end, outcome in ((8, (2, ["log"])), (15, (0, []))):
        log = new_log()
        log.file([(s, e, ids[:3]) for s, e, ids in steps(0, 16)], 0, 2)
        log.file([(s, e, ids[3:]) for s, e, ids in steps(0, end)], 1, 2)
        assert log.audit().outcome == outcome


def test_a_rank_may_have_one_batch_fewer_in_each_epoch(log):
    log.file([(s, e, ids[:3]) for s, e, ids in steps(0, 16)], 0, 2)
    log.file([(s, e, ids[3:]) for s, e, ids in steps(0, 16) if s % 5 < 4], 1, 2)
    assert log.audit().outcome == (0, [])


def test_a_loss_that_the_gap_cannot_explain_still_fails(log):
    log.life([row for row in steps(0, 16) if row[0] not in (6, 7, 8, 9)], ranks=3)[2].unlink()
    assert log.audit().outcome == (1, ["cover", "log"])


@pytest.mark.parametrize("room", [20, 1000])
def test_a_log_that_stops_when_the_disk_fills_says_where(log, room):
    """The limit on a file's size stands in for the disk. The job must train on to its end."""
    job = f"""
import resource, feedcheck
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
for step in range(100):
    feedcheck.log([step], step, epoch=0)
"""
    environment = os.environ | {"FEEDCHECK_LOG": str(log.folder)}
    done = subprocess.run([sys.executable, "-c", job], env=environment, capture_output=True)
    assert done.returncode == 0 and done.stderr.count(b"is now off") == 1
    audited = log.audit()
    assert audited.code == 2
    assert room == 20 or "on: the log stopped while training went on" in audited.text


def test_a_log_as_it_may_arrive(log):
    (path,) = log.life(steps(0, 7))
    whole = path.read_bytes()
    (log.folder / f"._{path.name}").write_bytes(b"\0\5\x16\7\n")
    (log.folder / "0.feedcheck.jsonl").write_bytes(whole[:9])
    for copy in (whole[:-9], whole + b"\0" * 50, b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n")):
        path.write_bytes(copy)
        assert log.audit().outcome == (0, [])


def test_gzipped_files_are_read_and_copies_count_once(log):
    (first,) = log.life(steps(0, 7))
    (second,) = log.life(steps(6, 12))
    (log.folder / "backup").mkdir()
    shutil.copy(second, log.folder / "backup")
    packed = gzip.compress(first.read_bytes())
    first.unlink()
    first.with_suffix(".jsonl.gz").write_bytes(packed)
    audited = log.audit()
    assert (audited.code, audited.verdicts) == (0, ["confirmed"])
    first.with_suffix(".jsonl.gz").write_bytes(packed[:-30])
    assert log.audit().outcome == (2, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"step": 1,', '"step": 1', "line 3, is damaged"),
        ('"step": 2,', '"step": "2",', "line 4, is damaged"),
        ('"step": 2,', '"step": 0,', "line 4: the step falls from 1 to 0"),
        ('"format": 2', '"format": 3', "has format 3"),
    ],
)
def test_a_damaged_row_is_named(log, capsys, old, new, message):
    (path,) = log.life(steps(0, 7))
    path.write_text(path.read_text().replace(old, new))
    assert log.audit().outcome == (2, [])
    assert message in (error := capsys.readouterr().err) and path.name in error


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"program": "other.py"}, "programs=any"),
        ({"started": 2}, "at the same time"),
        ({"skew": -8, "host": "another"}, "at the same time"),
    ],
)
def test_no_log_and_two_jobs_are_refused(log, capsys, second, message):
    assert log.audit().code == 2 and "has no log" in capsys.readouterr().err
    log.life(steps(0, 7))
    log.life(steps(0, 7), **second)
    assert log.audit().code == 2 and message in capsys.readouterr().err


def test_a_renamed_script_may_be_declared(log):
    log.life(steps(0, 7), program="train.py")
    log.life(steps(6, 12), program="train_v2.py")
    assert log.audit("programs=any").outcome == (0, [])


def test_ctrl_c_ends_a_query_at_once_and_leaves_no_files(tmp_path):
    code = """
import signal
from feedcheck.suites.audit.database import Database
# A shell starts its background jobs with SIGINT ignored, and their children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
db = Database(lambda doing: print("running", flush=True))
try:
    db.run("SELECT sum(hash(n)) FROM range(10000000000000) AS t(n)")
except KeyboardInterrupt:
    db.close()
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()
    assert not any(tmp_path.iterdir())
