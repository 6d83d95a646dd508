"""`feedcheck audit` on packed tokens, and on their sources."""

import itertools
import random
import xml.etree.ElementTree as ET

import pytest

ROWS, LENGTH = 4, 256


def corpus(documents, boilerplate=0.0):
    draw = random.Random(1)
    licences = [draw.choices(range(30_000), k=size) for size in (150, 400, 900)]
    return [
        draw.choice(licences)
        if draw.random() < boilerplate
        else draw.choices(range(30_000), k=draw.randint(60, 300))
        for _ in range(documents)
    ]


def wrapped(documents, first, last, skipped=0):
    """Steps of rows that are cut from the documents' text, from its token `skipped` on."""
    text = itertools.islice(itertools.chain.from_iterable(documents), skipped, None)
    return [
        (step, None, [[*itertools.islice(text, LENGTH)] for _ in range(ROWS)])
        for step in range(first, last)
    ]


@pytest.mark.parametrize("boilerplate", [0, 0.25])
@pytest.mark.parametrize(("back", "verdict"), [(0, "not judged"), (7001, "repeated data")])
def test_repeated_text_is_found_in_other_rows(log, boilerplate, back, verdict):
    documents = corpus(600, boilerplate)
    log.life(wrapped(documents, 0, 40), ranks=2, tokens=True)
    log.life(wrapped(documents, 40, 70, 40 * ROWS * LENGTH - back), ranks=2, tokens=True)
    audited = log.audit()
    assert (audited.verdicts, audited.outcome[1]) == ([verdict], ["restarts"])


def test_the_number_of_rows_confirms_a_restart_unless_the_text_wrapped_around(new_log):
    documents = corpus(300)
    text = [token for document in documents for token in document][: 40 * ROWS * LENGTH]
    for skipped, end, verdict in (
        (0, 40, "confirmed"),
        (3, 37, "lost data"),
        (3, 40, "not judged"),
    ):
        log = new_log()
        log.life(wrapped([text], 0, 20), tokens=True)
        log.life(wrapped([text, text[5:]], 20, end, (20 + skipped) * ROWS * LENGTH), tokens=True)
        assert log.audit(f"records={40 * ROWS}", "finished=true").verdicts == [verdict]


def best_fit(documents, first, last, group=0):
    """As nanochat packs: from a buffer, and with only the number of a group of documents saved.

    Returns the steps, and the group at which a restart goes on. The buffer is lost to it.
    """
    buffer, rows = [], []
    for step in range(first, last):
        batch = []
        for _ in range(ROWS):
            row = []
            while (room := LENGTH - len(row)) > 0:
                while len(buffer) < 40:
                    buffer += documents[16 * group : 16 * group + 16]
                    group += 1
                fitting = [each for each in buffer if len(each) <= room]
                chosen = max(fitting, key=len) if fitting else min(buffer, key=len)
                buffer.remove(chosen)
                row += chosen[:room]
            batch.append(row)
        rows.append((step, 1, batch))
    return rows, group


def test_a_resume_that_loses_its_buffer_fails_against_the_loader_alone(log, new_log):
    documents, reference, group = corpus(2500), new_log(), 0
    reference.life(best_fit(documents, 0, 160)[0], tokens=True, program="loader.py")
    for first in range(0, 120, 30):
        rows, group = best_fit(documents, first, first + 30, group)
        log.life(rows, tokens=True)
    assert log.audit().outcome == (2, ["restarts"])
    audited = log.audit("--against", reference.folder)
    assert (audited.code, audited.verdicts) == (1, ["lost data"] * 3)


def test_ranks_with_the_same_tokens_fail_unless_they_are_replicas(log):
    log.life(wrapped(corpus(200), 0, 20), ranks=2, replicas=2, tokens=True)
    audited = log.audit()
    assert audited.outcome == (1, ["once"]) and "replicas=2" in audited.text
    assert log.audit("replicas=2").outcome == (0, [])


def test_workers_that_read_the_same_rows_fail_and_a_second_epoch_does_not(new_log):
    batches = [batch for _, _, batch in wrapped(corpus(200), 0, 20)]
    for order, code in ((sorted(2 * [*range(20)]), 1), (2 * [*range(20)], 0)):
        log = new_log()
        log.life([(step, None, batches[n]) for step, n in enumerate(order)], tokens=True)
        assert log.audit().code == code


def test_a_stage_that_reads_no_data_logs_empty_steps(log):
    log.file(wrapped(corpus(200), 0, 20), 0, 2, tokens=True)
    log.file([(step, None, []) for step in range(20)], 1, 2, tokens=True)
    assert log.audit().outcome == (0, [])


@pytest.mark.needs("trl")
def test_trls_wrapped_packing_passes_though_documents_span_rows(log):
    from feedcheck.fixtures.adapters.hf_packers import packed

    rows = [row["input_ids"] for row in packed(corpus(60), 128, "wrapped")]
    steps = [(n, 0, rows[4 * n : 4 * n + 4]) for n in range(-(-len(rows) // 4))]
    log.life(steps[:9], tokens=True)
    log.life(steps[9:], tokens=True)
    audited = log.audit(f"records={len(rows)}", "finished=true")
    assert (audited.code, audited.verdicts) == (0, ["confirmed"])


def mixed(first, last, web, by_batch=False):
    draw, rows = random.Random(first), []
    for step in range(first, last):
        labels = draw.choices(["web", "code"], [web, 1 - web], k=16)
        rows.append(
            (step, 0, [*range(16 * step, 16 * step + 16)], labels[0] if by_batch else labels)
        )
    return rows


@pytest.mark.parametrize(
    ("web", "by_batch", "code"), [(0.7, False, 0), (0.7, True, 0), (0.5, False, 1), (1, True, 1)]
)
def test_each_life_has_the_mix(log, web, by_batch, code):
    log.life(mixed(0, 900, 0.7, by_batch))
    log.life(mixed(900, 1000, web, by_batch))
    audited = log.audit("mix=web:7,code:3", "--law", "audit.mix")
    assert audited.code == code
    assert not code or "of the rows in steps 900 to 999" in audited.text


@pytest.mark.parametrize(
    ("rows", "mix", "message"),
    [
        ([row[:3] for row in mixed(0, 9, 0.7)], "web:1", "Pass source="),
        (mixed(0, 9, 0.7), "web:1", "does not name: ['code']"),
        (mixed(0, 2, 0.5), "web:0.7,code:0.3", "may be chance"),
        (mixed(0, 9, 0.7), "web", "Name each source once"),
    ],
)
def test_a_mix_that_cannot_be_judged_is_an_error(log, capsys, rows, mix, message):
    log.life(rows)
    assert log.audit(f"mix={mix}").code == 2
    assert message in "".join(capsys.readouterr())


def test_the_certificate_has_a_bar_for_each_life_and_keeps_labels_as_text(log, tmp_path):
    rows = [(step, 0, ids, "<script>") for step, _, ids, _ in mixed(0, 30, 1)]
    log.life(rows[:20])
    log.life(rows[15:])
    log.audit("--html", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    picture = ET.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    bars = [(each.get("class"), each[0].text) for each in picture.findall("rect")]
    assert bars[:3] == [
        ("kept", "attempt 1: steps 0 to 14"),
        ("void", "attempt 1, thrown away: steps 15 to 19"),
        ("kept", "attempt 2: steps 15 to 29"),
    ]
    assert bars[3][1].startswith("<script>, 100%") and "<script>" not in page
