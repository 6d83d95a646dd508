"""`feedcheck audit` on logs of ids."""

import random
from pathlib import Path

import pytest

from feedcheck.cli import main

RELEASED = Path(__file__).parents[1] / "released/log-1"


def steps(first, last, shift=0, epochs=True, records=40):
    """Of a job with four records in a step, and ten steps in an epoch. It drops a short batch."""
    rows = []
    for step in range(first, last):
        epoch, at = divmod(step + shift, records // 4)
        order = random.Random(epoch).sample(range(records), records)
        rows.append((step, epoch if epochs else None, order[4 * at : 4 * at + 4]))
    return rows


def test_a_log_of_format_1_is_judged_whole(capsys):
    assert main(["audit", str(RELEASED), "--set", "records=16", "--set", "finished=true"]) == 0
    assert (
        "steps 0 to 11 (counted from 0) on 2 ranks, with 1 restart: 1 confirmed"
        in capsys.readouterr().out
    )


def test_a_correct_run_skips_only_the_mix(log):
    log.life(steps(0, 15), ranks=2)
    log.life(steps(12, 30), ranks=2)
    audited = log.audit()
    assert (audited.code, audited.laws("skipped")) == (0, ["mix"])
    assert audited.restarts[0]["thrown_away"] == 3


@pytest.mark.parametrize(
    ("restart", "failed", "verdict"),
    [
        (steps(15, 30, shift=2), ["cover", "restarts"], "lost data"),
        (steps(15, 30, shift=-2), ["once", "restarts"], "repeated data"),
        (steps(13, 30, shift=2), ["cover", "order", "restarts"], "lost data"),
        (steps(15, 30), [], "confirmed"),
    ],
)
def test_each_fault_is_named(log, restart, failed, verdict):
    log.life(steps(0, 15))
    log.life(restart)
    audited = log.audit()
    assert (audited.laws("fail"), audited.verdicts) == (failed, [verdict])


def test_a_restart_that_skips_a_whole_epoch_fails(log):
    log.life(steps(0, 20))
    log.life(steps(20, 40, shift=10))
    assert log.audit().verdicts == ["lost data"]


def test_another_order_passes_only_where_it_is_declared(log):
    log.life(steps(0, 15))
    backwards = [(13 + n, 1, ids) for n, (_, _, ids) in enumerate(reversed(steps(13, 20)))]
    log.life(backwards + steps(20, 21))
    audited = log.audit()
    assert audited.outcome == (1, ["order", "restarts"]) and "order=any" in audited.text
    assert log.audit("order=any").outcome == (0, [])


def test_a_restart_in_the_only_epoch_needs_more_evidence(new_log):
    reference = new_log()
    reference.life(steps(0, 7))
    for shift, code, verdict in ((0, 0, "confirmed"), (2, 1, "lost data")):
        log = new_log()
        log.life(steps(0, 4))
        log.life(steps(4, 10 - shift, shift))
        assert log.audit().outcome == (2, ["restarts"])
        for words in (["records=40", "finished=true"], ["--against", reference.folder]):
            audited = log.audit(*words)
            assert (audited.code, audited.verdicts) == (code, [verdict])
    assert log.audit("--law", "audit.once").outcome == (0, [])


def test_two_restarts_that_make_the_same_mistake_do_not_confirm_each_other(log):
    log.life(steps(0, 4))
    log.life(steps(4, 6, shift=1))
    log.life(steps(4, 8, shift=1))
    assert log.audit().verdicts == ["not judged", "not judged"]


def test_a_restart_is_not_blamed_for_an_earlier_one(log, new_log):
    reference = new_log()
    reference.life(steps(0, 10))
    log.life(steps(0, 3))
    log.life(steps(3, 5, shift=1))
    log.life(steps(5, 8, shift=1))
    assert log.audit("--against", reference.folder).verdicts == ["lost data", "confirmed"]


@pytest.mark.parametrize(
    ("lives", "message"),
    [
        ([steps(0, 9, shift=10)], "another job: its step 0 has other data"),
        ([[(s, e, ids[:2]) for s, e, ids in steps(0, 9)]], "another batch size: 2 records"),
        ([steps(0, 4), steps(4, 8)], "1 restart of its own"),
    ],
)
def test_a_reference_of_another_job_is_refused(log, new_log, capsys, lives, message):
    reference = new_log()
    for rows in lives:
        reference.life(rows)
    log.life(steps(0, 4))
    log.life(steps(4, 8))
    assert log.audit("--against", reference.folder).outcome == (2, [])
    assert message in capsys.readouterr().err


def test_without_epochs_repeats_that_begin_at_a_restart_never_pass(new_log):
    for end, code in ((10, 2), (20, 1)):
        log = new_log()
        log.life(steps(0, 6, epochs=False))
        log.life(steps(6, end, shift=-6, epochs=False))
        assert log.audit().code == code


def test_a_last_batch_may_be_dropped_only_if_every_epoch_drops_it(new_log):
    dropping, losing = new_log(), new_log()
    dropping.life(steps(0, 35, records=43))
    assert dropping.audit().outcome == (0, [])
    assert dropping.audit("remainder=keep").outcome == (1, ["cover"])
    losing.life([(s, e, ids[: 2 if s == 14 else 4]) for s, e, ids in steps(0, 35)])
    assert losing.audit().outcome == (1, ["cover"])
    assert losing.audit("remainder=drop").outcome == (0, [])


def test_a_dataset_that_fills_its_last_batch_may_lose_nothing(log):
    log.life(steps(0, 4))
    log.life([(s, e, ids[: 3 if s == 4 else 4]) for s, e, ids in steps(4, 10)])
    assert log.audit("records=40", "finished=true").verdicts == ["lost data"]


def weights(fingerprint, after=None):
    return {"weights": fingerprint, "after": after, "save": after is not None}


def test_weights_show_that_a_restart_at_step_0_kept_its_model(log):
    log.file([weights("new"), *steps(0, 6), weights("trained", 5)])
    log.file([weights("trained"), *steps(0, 9)])
    audited = log.audit()
    assert (audited.verdicts, audited.restarts[0]["first_step"]) == (["repeated data"], 6)


def test_weights_choose_between_two_lives_that_reached_a_step(log):
    log.file([weights("new"), *steps(0, 3), weights("a", 2), *steps(3, 7), weights("b", 6)])
    log.file([weights("a"), *steps(3, 8)])
    log.file([weights("b"), *steps(7, 9)])
    lives = log.audit().results[0]["run"]["lives"]
    assert [life["void_from"] for life in lives] == [None, 3, None]


def test_negative_ids_are_padding_unless_they_are_hashes(new_log):
    padded, hashed = new_log(), new_log()
    padded.life([(s, e, [*ids, -1, -1]) for s, e, ids in steps(0, 21)])
    assert padded.audit("remainder=keep").outcome == (0, [])
    hashed.life([(s, e, [*ids, -(2**40)]) for s, e, ids in steps(0, 21)])
    assert hashed.audit().outcome == (1, ["once"])


def test_ids_that_differ_after_a_nul_are_different(log):
    log.life([(s, e, [b"\0%d" % id for id in ids]) for s, e, ids in steps(0, 21)])
    assert log.audit().outcome == (0, [])


def test_more_than_64_epochs_of_text_ids(log):
    rows = [(n, n, ["a", "b", "c"]) for n in range(70)]
    rows[66] = (66, 66, ["a", "b"])
    log.life(rows)
    assert "lost 1 record in epoch 66" in log.audit().text


def test_replicas_count_once_and_must_agree(new_log):
    log = new_log()
    log.life(steps(0, 15), ranks=2, replicas=2)
    log.life(steps(15, 30), ranks=2, replicas=2)
    audited = log.audit()
    assert audited.laws("fail") == ["once"] and "replicas=2" in audited.text
    assert log.audit("replicas=2").outcome == (0, [])
    astray = new_log()
    astray.file(steps(0, 9), 0, 2)
    astray.file(steps(0, 5) + steps(5, 9, shift=1), 1, 2)
    audited = astray.audit("replicas=2")
    assert audited.outcome == (1, ["once"]) and "In step 5" in audited.text


def test_sampling_with_replacement_is_declared_and_its_restarts_are_still_judged(new_log):
    def drawn(first, last, seed=0):
        return [(s, 0, random.Random(s + seed).choices(range(40), k=4)) for s in range(first, last)]

    for seed, outcome in ((0, (0, [])), (99, (1, ["order", "restarts"]))):
        log = new_log()
        log.life(drawn(0, 20))
        log.life(drawn(18, 30, seed))
        assert "sampling=replacement" in log.audit().text
        assert log.audit("sampling=replacement").outcome == outcome


def test_an_epoch_that_is_logged_one_step_late_is_named_as_the_cause(new_log):
    late, without = new_log(), new_log()
    late.life([(s, max(s - 1, 0) // 10, ids) for s, _, ids in steps(0, 30)])
    assert "one step late" in late.audit().text
    without.life(steps(0, 30, epochs=False))
    assert without.audit().outcome == (0, [])


def test_a_log_that_begins_in_the_middle_of_a_run_loses_nothing(log):
    log.life(steps(34, 55))
    assert log.audit().outcome == (0, [])


def test_a_false_start_does_not_void_the_life_that_was_resumed(log):
    for first, last in ((0, 15), (0, 2), (14, 30)):
        log.life(steps(first, last))
    audited = log.audit()
    assert audited.outcome == (0, [])
    assert [life["thrown_away"] for life in audited.restarts] == [15, 1]


@pytest.mark.parametrize("skew", [-20, -300, -86_400, 300])
def test_lives_are_ordered_by_their_steps_whatever_the_clocks(log, skew):
    log.life(steps(0, 15), host="a")
    log.life(steps(15, 25, shift=2), host="b", skew=skew)
    log.life(steps(24, 35, shift=2), host="a")
    assert log.audit().verdicts == ["lost data", "confirmed"]


@pytest.mark.parametrize("epochs", [1, 3])
def test_one_constant_id_cannot_be_judged(log, epochs):
    log.life([(n, n, [7]) for n in range(epochs)])
    assert log.audit().outcome == (2, ["once"])


def test_certify_judges_a_function_that_gives_a_logs_folder(log, project):
    log.life(steps(0, 15))
    log.life(steps(15, 30, shift=2))
    project.write("logs.py", f"def latest(): return {str(log.folder)!r}")
    run = project.run("certify", "audit", "logs.py:latest", "--law", "audit.restarts")
    assert run.code == 1 and "lost data at restart 1" in run.output


def test_the_laws_are_listed(capsys):
    assert main(["laws", "audit"]) == 0
    listed = capsys.readouterr().out
    assert "audit.restarts" in listed and "--set finished=" in listed
