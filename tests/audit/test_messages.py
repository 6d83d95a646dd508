"""What `feedcheck audit` says about its assumptions, and which advice it gives."""

import re


def steps(first, last, back=0, epoch=None):
    """Return steps of four new records each, whose data is `back` steps behind."""
    return [(s, epoch, [*range(4 * (s - back), 4 * (s - back + 1))]) for s in range(first, last)]


def printed(log, capsys, *words):
    log.audit(*words)
    return " ".join(capsys.readouterr().out.split())


def test_a_recorded_rewind_gets_one_next_command_and_no_advice_to_log(log, capsys):
    save = {"weights": "saved", "after": 3, "save": True}
    log.file([*steps(0, 4), save, *steps(4, 6)], watched=True)
    log.file([save | {"after": None, "save": False}, *steps(0, 8)], watched=True)
    text = printed(log, capsys)
    assert re.findall(r"feedcheck certify (\w+)", text) == ["job"] * 3
    assert "feedcheck.log" not in text and text.count("no epoch numbers") == 1
    assert "Steps 0 to 3 had only 16 of the 32 different records in this log." in text
    assert "If a new epoch began" not in text
    assert "had only 16 records, and option records is 40" in printed(log, capsys, "records=40")


def test_a_log_without_repeats_says_that_it_has_none(log, capsys):
    log.file(steps(0, 6))
    text = printed(log, capsys)
    assert "the run is one epoch. No record came twice" in text and "Not checked" not in text
    assert text.count("pass the epoch to feedcheck.log") == 1


def test_repeats_that_are_taken_for_an_epoch_are_named(log, capsys):
    log.file([*steps(0, 6), *steps(6, 9, back=6)], watched=True)
    text = printed(log, capsys)
    assert "whether the repeats from step 6 on are a new epoch or a fault" in text
    assert "--set records=N" in text and "feedcheck.log" not in text


def test_a_recorded_log_is_told_why_it_has_no_sources(log, capsys):
    log.file(steps(0, 6), watched=True)
    assert "`record` cannot see sources" in printed(log, capsys, "mix=web:1")


def test_a_headline_tells_records_from_their_uses(log):
    log.file([(step, 0, [0, 1, 2, 3]) for step in range(4)])
    assert "repeated 4 records (12 extra uses) in epoch 0" in log.audit().text
