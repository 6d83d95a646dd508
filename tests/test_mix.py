"""What `mix` tells a user, and its statistics and counting on plain data."""

import itertools
import math
import random

import pytest

import feedcheck
from feedcheck.fixtures.correct import mix as correct
from feedcheck.fixtures.mutants import mix as mutants
from feedcheck.reports import html
from feedcheck.suites.mix import counting, measuring
from feedcheck.suites.mix.cases import usual_weights


def report_on(subject, law, **options):
    asked = {"laws": [f"mix.{law}"], "options": options, "profile": "required"}
    return feedcheck.certify("mix", subject, keep_cases=False, **asked)


def judged(subject, law, **options):
    return report_on(subject, law, **options).results[0]


def binomial(n, p, counts):
    def log_chance(k):
        ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
        return ways + k * math.log(p) + (n - k) * math.log1p(-p)

    return sum(math.exp(log_chance(k)) for k in counts)


@pytest.mark.parametrize(("share", "draws"), [(0.01, 25_000), (0.01, 400_000), (0.5, 1_000)])
def test_the_exact_error_rates_are_below_the_stated_ones(share, draws):
    counts = range(min(draws, round(3 * share * draws)) + 1)
    low, high = measuring.limits(share, draws)
    assert binomial(draws, share, [k for k in counts if not low <= k / draws <= high]) < 1e-15
    passing = [k for k in counts if measuring.is_within_a_fifth(k / draws, share, draws)]
    assert all(binomial(draws, share * factor, passing) < 1e-4 for factor in (0.8, 1.2))


def test_every_share_of_a_hundredth_is_decided_by_the_longest_run():
    draws = 1_600_000
    low, high = measuring.limits(0.01, draws)
    assert all(measuring.is_within_a_fifth(seen, 0.01, draws) for seen in (low, high))


@pytest.mark.parametrize("block", [1, 4, 32])
def test_draws_in_blocks_count_as_fewer_draws(block):
    choices = random.Random(0).choices([0, 1], [0.7, 0.3], k=8_000)
    sample = bytes(source for source in choices for _ in range(block))
    assert measuring.block_length(sample, [0.7, 0.3]) == pytest.approx(block, rel=0.1)
    assert measuring.lumps([sample], 2, block) == pytest.approx([block] * 2, rel=0.4)


@pytest.mark.parametrize("sources", range(2, 31))
def test_weights_are_positive_and_add_up_to_exactly_one(sources):
    for weights in (usual_weights(sources), usual_weights(sources, rare=0)):
        assert len(weights) == sources and min(weights) > 0.009 and sum(weights) == 1


@pytest.mark.parametrize(
    ("streams", "found"),
    [
        ([[0, 1, 2, 3] * 3], []),
        ([[0, 1, 2, 0, 3, 1, 2, 3, 0, 1]], []),
        ([[0, 0, 1, 1]], [(0, {0: 2})]),
        ([[0, 1, 2] * 4], [(1, {3: 0})]),
        ([[0] * 6, [1, 2, 3] * 2], []),
        ([[0, 1], [0, 1]], [(0, {0: 2})]),
    ],
)
def test_laps_may_blur_and_shares_may_differ_but_no_record_may_fall_behind(streams, found):
    assert counting.uneven_on_ranks(streams, range(4)) == found


@pytest.mark.parametrize(
    ("mutant", "cause"),
    [
        (mutants.loses_its_weights, "equal"),
        (mutants.shuffles_the_concatenation, "sizes"),
        (mutants.does_not_divide_by_the_size, "per-record"),
        (mutants.weights_batches_of_unequal_sizes, "batches"),
        (mutants.shards_without_its_weights, "ranks"),
        (mutants.takes_the_root_of_its_weights, "any"),
    ],
)
def test_the_likely_cause_follows_from_the_shares(mutant, cause):
    assert judged(mutant, "shares").violation.cause == cause


def test_a_failure_draws_the_declared_and_the_seen_share_of_each_source():
    report = report_on(mutants.loses_its_weights, "shares")
    rows = {
        row.label: [cell.text for cell in row.cells] for row in report.results[0].violation.rows
    }
    assert rows["source 0 declared"] == ["50.0%", "█" * 40]
    assert rows["source 1 declared"] == ["20.0%", "█" * 16]
    assert len(rows["source 1 seen"][1]) in range(25, 30)
    assert "█" * 40 in html.render(report)


@pytest.mark.parametrize(
    ("subject", "option", "price"),
    [
        (correct.weighted_sampler, "sampling=replacement", "go unnoticed"),
        (
            lambda sources, weights, rank, world_size: correct.cycling(sources, weights, 0),
            "replicas=N",
            "counts once",
        ),
        (correct.even_shares, "remainder=drop", "never be trained on"),
    ],
)
def test_a_failure_that_an_option_excuses_names_it_and_its_price(subject, option, price):
    details = judged(subject, "laps").violation.details
    assert any(f"--set {option}" in line and price in line for line in details)


def ends_early(sources, weights):
    return list(itertools.islice(correct.cycling(sources, weights, 0), 500))


def two_counters(sources, weights):
    return ({"step": n, "id": r} for n, r in enumerate(correct.cycling(sources, weights, 0)))


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (ends_early, "cannot be measured"),
        (lambda sources, weights: [], "yields nothing"),
        (lambda sources, weights: range(10**6, 10**7), "not records of `sources`"),
        (lambda records: records, "sources"),
        (lambda sources, rank: [], "both `rank` and `world_size`"),
        (two_counters, "--set id_field=PATH"),
    ],
)
def test_a_mixer_that_cannot_be_measured_is_an_error(subject, words):
    result = judged(subject, "shares")
    assert result.status == "error" and words in result.reason


def test_a_factory_that_refuses_larger_sources_is_measured_over_seeds():
    def limited(sources, weights, seed):
        if len(sources[0]) > 5_000:
            raise ValueError("too many records")
        return correct.cycling(sources, [w * 0.8 if w == 0.2 else w for w in weights], seed)

    assert judged(limited, "shares").violation.kind == "skewed"


def test_an_exception_of_the_mixer_is_a_failure():
    def runs_dry(sources, weights, seed):
        streams = [iter(source) for source in sources]
        for index in correct.chosen(weights, seed):
            yield next(streams[index])

    assert judged(runs_dry, "laps").violation.exception == "RuntimeError"
