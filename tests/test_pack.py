"""What pack says beside its verdicts, and the shapes that its rows may have."""

import pytest

import feedcheck
from feedcheck.fixtures.correct import pack as correct
from feedcheck.fixtures.mutants import pack as mutants
from feedcheck.reference.pack import pack


def result_of(subject, law, **options):
    asked = {"laws": [f"pack.{law}"], "options": options, "profile": "required"}
    return feedcheck.certify("pack", subject, keep_cases=False, **asked).results[0]


@pytest.mark.parametrize(
    ("subject", "law", "option"),
    [
        (correct.truncates_with_an_eos, "tokens", "overflow=truncate"),
        (correct.drops_long_documents, "tokens", "overflow=drop"),
        (correct.plain_full_rows, "tokens", "remainder=drop"),
        (correct.rows_share_a_token, "tokens", "overlap=1"),
        (correct.shifted_between_bos_and_eos, "labels", "labels=shifted"),
        (correct.pads_its_targets, "labels", "ignore_index=-1"),
        (mutants.targets_are_its_inputs, "labels", "labels=same"),
    ],
)
def test_a_failure_names_the_option_that_excuses_it_and_what_that_gives_up(subject, law, option):
    details = result_of(subject, law).violation.details
    assert any(f"--set {option}. That " in line for line in details), details


@pytest.mark.parametrize("subject", [mutants.masks_every_label, mutants.masks_each_third_piece])
def test_a_failure_that_no_option_excuses_names_none(subject):
    assert result_of(subject, "labels").violation.details == []


@pytest.mark.parametrize(
    ("subject", "law", "cause"),
    [
        (mutants.forgets_the_last_row, "tokens", "last-row"),
        (mutants.loses_its_tail_in_one_setting, "tokens", "last-row"),
        (mutants.tokens_in_sixteen_bits, "tokens", "16-bits"),
        (mutants.pads_only_its_tokens, "length", "field"),
        (mutants.offsets_of_one_document, "segments", "offsets"),
        (mutants.mask_shows_its_padding, "segments", "mask"),
        (mutants.labels_its_padding, "labels", "padding"),
        (mutants.masks_every_label, "labels", "all-masked"),
    ],
)
def test_the_required_cases_find_a_fault_and_its_cause(subject, law, cause):
    assert result_of(subject, law).violation.cause == cause


def test_the_control_misleads_the_packer_so_one_that_ignores_its_input_earns_no_pass():
    def sorts_its_tokens(documents, length):
        return pack([sorted(document) for document in documents], length)

    result = result_of(sorts_its_tokens, "order")
    assert result.status == "error" and "reversed" in result.reason


def test_the_control_suits_a_packer_with_one_length_and_only_a_mask():
    def packer(documents, length):
        if length != 8:
            raise ValueError("the model takes rows of 8 tokens")
        for row in pack(documents, length):
            mask = [min(each, 1) for each in row["segment_ids"]]
            yield {"input_ids": row["input_ids"], "attention_mask": mask}

    assert [result_of(packer, law).status for law in ("length", "segments")] == ["pass", "pass"]


def test_fields_that_were_not_judged_are_named():
    def packer(documents, length):
        for row in pack(documents, length):
            yield row | {"loss_weights": [0.5] * length, "attention_mask": [[1] * length] * length}

    result = result_of(packer, "tokens")
    assert result.status == "pass"
    assert "were not checked: loss_weights, attention_mask." in result.notes[0]


@pytest.mark.parametrize(("rows_before", "status"), [(0, "pass"), (1, "fail")])
def test_a_generator_may_refuse_a_case_only_before_its_first_row(rows_before, status):
    def packer(documents, length):
        for number, row in enumerate(pack(documents, length)):
            if length < 10 and number == rows_before:
                raise ValueError("the rows are too short")
            yield row

    assert result_of(packer, "tokens").status == status


@pytest.mark.needs("torch")
@pytest.mark.parametrize(("slip", "status"), [(0, "pass"), (1, "fail")])
def test_batches_of_tensors(slip, status):
    import torch

    def pairs(documents, length):
        rows = correct.pads_its_targets(documents, length)
        rows = [(torch.tensor(x), torch.tensor(y).roll(slip)) for x, y in rows]
        return torch.utils.data.DataLoader(rows, batch_size=2)

    def offsets_of_a_whole_batch(documents, length):
        rows = list(pack(documents, length))
        for batch in (rows[start : start + 3] for start in range(0, len(rows), 3)):
            ids = [each for row in batch for each in row["position_ids"]]
            starts = [column for column, position in enumerate(ids) if position == slip]
            tokens = torch.tensor([row["input_ids"] for row in batch])
            yield {"input_ids": tokens, "cu_seqlens": torch.tensor([*starts, len(ids)])}

    assert result_of(pairs, "labels", ignore_index=-1).status == status
    assert result_of(offsets_of_a_whole_batch, "segments").status == status
