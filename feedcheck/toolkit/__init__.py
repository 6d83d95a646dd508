"""What the bundled contracts are written with, beside `feedcheck.core`. See docs/design.md."""

from feedcheck.core.addresses import load
from feedcheck.core.calls import MINIMUM_SETUP_SECONDS, keep_alive, may_raise
from feedcheck.core.child_group import ChildGroup, group_for, other_hash_seed, require_address
from feedcheck.core.exceptions import Cell, Evidence, NothingCompared, Outdated, Refused, Row
from feedcheck.core.phrases import counted, shortened, unknown
from feedcheck.core.process_cleanup import adopting_orphans, kill_processes, marked
from feedcheck.core.requested_versions import overlay_folders
from feedcheck.core.subject import Trial, signature_of
from feedcheck.toolkit.checkers import Anomaly, Equality, each_record_once, same_steps
from feedcheck.toolkit.checkpoint_protocols import CheckedYieldedState, NoProtocol
from feedcheck.toolkit.checkpoint_stores import dcp_changes, one_value_per_key
from feedcheck.toolkit.factory import Factory, FactorySubject
from feedcheck.toolkit.frameworks import installed, missing, versions_in_ranks
from feedcheck.toolkit.frozen_elements import Digest, Frozen, Id
from feedcheck.toolkit.grammar import Grammar, Step
from feedcheck.toolkit.history import Event, elements_of
from feedcheck.toolkit.id_checks import (
    DataParams,
    IdField,
    IdReader,
    Padding,
    Sampling,
    exit_if_lost,
    exit_if_repeated,
    is_listed,
    own_data_hints,
    repeat_hints,
    require_one_id_field,
    require_only_padding,
    strangers_in,
    widest_step,
)
from feedcheck.toolkit.inline_source import Code, literal, program
from feedcheck.toolkit.orders import looks_shuffled
from feedcheck.toolkit.own_numbers import OwnNumbers
from feedcheck.toolkit.pipeline import Pipeline, State
from feedcheck.toolkit.rank_runtimes import (
    JAX_DEVICES_PER_RANK,
    Runtime,
    free_ports,
    note_runtime,
    rank_environment,
    ranks_for,
    runtime_host,
)
from feedcheck.toolkit.record_ids import digest_of, fields_in, ids_in
from feedcheck.toolkit.recorder import RecordedSubject, Recorder, require_same_stream
from feedcheck.toolkit.records import (
    MOST_RECORDS,
    TooLittle,
    enough_records,
    fewer,
    fresh_runs,
    other_records,
    record_lists,
    run_of,
)
from feedcheck.toolkit.script_helpers import exit_if
from feedcheck.toolkit.seeds import GlobalGenerators, seed_globals
from feedcheck.toolkit.sizes import climb, lower
from feedcheck.toolkit.torchrun import led_job_size
from feedcheck.toolkit.trainers import TRAINERS, Trainer, TrainerName, set_epoch_hints
from feedcheck.toolkit.value_diff import json_changes

__all__ = [
    "JAX_DEVICES_PER_RANK",
    "MINIMUM_SETUP_SECONDS",
    "MOST_RECORDS",
    "TRAINERS",
    "Anomaly",
    "Cell",
    "CheckedYieldedState",
    "ChildGroup",
    "Code",
    "DataParams",
    "Digest",
    "Equality",
    "Event",
    "Evidence",
    "Factory",
    "FactorySubject",
    "Frozen",
    "GlobalGenerators",
    "Grammar",
    "Id",
    "IdField",
    "IdReader",
    "NoProtocol",
    "NothingCompared",
    "Outdated",
    "OwnNumbers",
    "Padding",
    "Pipeline",
    "RecordedSubject",
    "Recorder",
    "Refused",
    "Row",
    "Runtime",
    "Sampling",
    "State",
    "Step",
    "TooLittle",
    "Trainer",
    "TrainerName",
    "Trial",
    "adopting_orphans",
    "climb",
    "counted",
    "dcp_changes",
    "digest_of",
    "each_record_once",
    "elements_of",
    "enough_records",
    "exit_if",
    "exit_if_lost",
    "exit_if_repeated",
    "fewer",
    "fields_in",
    "free_ports",
    "fresh_runs",
    "group_for",
    "ids_in",
    "installed",
    "is_listed",
    "json_changes",
    "keep_alive",
    "kill_processes",
    "led_job_size",
    "literal",
    "load",
    "looks_shuffled",
    "lower",
    "marked",
    "may_raise",
    "missing",
    "note_runtime",
    "one_value_per_key",
    "other_hash_seed",
    "other_records",
    "overlay_folders",
    "own_data_hints",
    "program",
    "rank_environment",
    "ranks_for",
    "record_lists",
    "repeat_hints",
    "require_address",
    "require_one_id_field",
    "require_only_padding",
    "require_same_stream",
    "run_of",
    "runtime_host",
    "same_steps",
    "seed_globals",
    "set_epoch_hints",
    "shortened",
    "signature_of",
    "strangers_in",
    "unknown",
    "versions_in_ranks",
    "widest_step",
]
