"""Upstream bugs are found from a factory as a user writes it, with no hint of where to look."""

import pytest

FACTORIES = """
from feedcheck.fixtures.adapters.litdata_loaders import chunks, halves, litdata

def lit(records, rank=0, world_size=1):
    path, ld = chunks(records, 2), litdata(rank, world_size)
    dataset = ld.StreamingDataset(path, shuffle=world_size == 1, drop_last=False)
    return ld.StreamingDataLoader(dataset)

def lit_combined(records):
    parts = [litdata().StreamingDataset(each) for each in halves(records, 2)]
    return litdata().StreamingDataLoader(litdata().CombinedStreamingDataset(parts, seed=42))

def table(records, shards=1):
    from datasets import Dataset
    return Dataset.from_dict({"id": records}).to_iterable_dataset(min(shards, len(records)))

def split_and_skip(records, rank, world_size):
    from datasets.distributed import split_dataset_by_node
    return split_dataset_by_node(table(records, 2), rank, world_size).skip(0)

def persistent_worker(records, seed):
    from torch.utils.data import DataLoader
    shuffled = table(records).shuffle(seed, buffer_size=100)
    return DataLoader(shuffled, 8, num_workers=1, persistent_workers=True)

def cuts(records, rank, world_size):
    from feedcheck.fixtures.adapters.lhotse_samplers import Batches, manifest, sampling
    ranks = {"rank": rank, "world_size": world_size}
    return Batches(sampling.SimpleCutSampler(manifest(records, False), max_cuts=1, **ranks))

def prepared(records, rank=1, world_size=2, size=1, **settings):
    from accelerate.data_loader import prepare_data_loader
    from torch.utils.data import DataLoader
    return prepare_data_loader(DataLoader(records, size), None, world_size, rank, **settings)

def stateful(records):
    from accelerate import PartialState
    PartialState(cpu=True)
    return prepared(records, None, None, use_stateful_dataloader=True)

def split_batches(records):
    return prepared(records, size=2, split_batches=True, even_batches=False)

def lightning(records, seed):
    from feedcheck.fixtures.adapters.lightning_workers import seeded_workers
    return seeded_workers(records, seed)

def wrapped(documents, length):
    from feedcheck.fixtures.adapters.hf_packers import packed
    return packed(documents, length, "wrapped")
"""
# The factory, its law and options, and what it needs.
LIVE = [
    ("lit", "resume.recheckpoint", "", "litdata"),
    ("lit_combined", "resume.dcp", "", "litdata"),
    ("lit_combined", "resume.reload", "", "litdata"),
    ("lit_combined", "resume.json", "", "litdata"),
    ("lit", "partition.rescale", "rescale=rank0", "litdata"),
    ("table", "resume.dcp", "", "datasets"),
    ("cuts", "partition.resume", "remainder=pad", "lhotse"),
    ("split_batches", "epoch.length", "remainder=subset", "accelerate"),
]
# The same, with the package's bad release and its good one.
FIXED = [
    ("stateful", "partition.resume", "runtime=torch", "accelerate", "1.12.0", "1.13.0"),
    ("split_and_skip", "partition.disjoint", "id_field=id", "datasets", "5.0.1", "5.2.0"),
    ("persistent_worker", "epoch.reshuffle", "shuffle=local", "datasets", "2.20.0", "2.21.0"),
    ("lightning", "epoch.noise", "noise=noise", "pytorch-lightning", "2.5.2", "2.6.6"),
    ("wrapped", "pack.tokens", "", "trl", "1.10.0", "1.14.0"),
]


@pytest.fixture(scope="module")
def factories(tmp_path_factory):
    (path := tmp_path_factory.mktemp("plain") / "factories.py").write_text(FACTORIES)
    return path


@pytest.mark.xdist_group("plain factories")
@pytest.mark.parametrize(
    ("name", "law", "option"),
    [pytest.param(*row[:3], marks=pytest.mark.needs("torch", row[3])) for row in LIVE],
)
def test_a_live_bug_is_within_the_required_cases(judge, factories, name, law, option):
    options = dict([option.split("=")] if option else [])
    asked = {"laws": [law], "options": options, "profile": "required"}
    result = judge(law.partition(".")[0], f"{factories}:{name}", **asked)[law]
    assert result.status == "fail", result.reason


@pytest.mark.slow
@pytest.mark.parametrize(("name", "law", "option", "package", "bad", "good"), FIXED)
def test_a_fixed_bug_fails_on_its_bad_release_alone(
    project, factories, name, law, option, package, bad, good
):
    flags = ["--law", law, "--profile", "quick"]
    if option:
        flags += ["--set", option]
    for version, code in ((bad, 1), (good, 0)):
        release = ["--with", f"{package}=={version}"]
        run = project.run("certify", law.partition(".")[0], f"{factories}:{name}", *flags, *release)
        assert run.code == code, run.output
