"""Several sweeps as one, with the folder as a further key."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zerodl.lab.config.naming import varying
from zerodl.lab.results import files
from zerodl.lab.results.records import FOLDER_KEY, Facts, Results
from zerodl.specs.config import DATA_KEYS

OTHER_DATA = "data_set"  # A key that stands for the data's content, where the keys of the data do not tell it apart.


def _append(merged: Results, part: Results, name: str) -> None:
    offset = len(merged.configs)
    merged.configs += [{FOLDER_KEY: name} | config for config in part.configs]
    merged.runs += [replace(run, config=run.config + offset) for run in part.runs]
    merged.diagnoses |= {at + offset: diagnosis for at, diagnosis in part.diagnoses.items()}
    for tuning in part.tunings:
        trials = [at + offset for at in tuning.trials]
        short_trials = [at + offset for at in tuning.short_trials]
        merged.tunings.append(replace(tuning, config=tuning.config + offset, trials=trials, short_trials=short_trials))


def _data_conditions(merged: Results) -> list[str]:
    """Keys that tell the data sets apart, so that scores on different rows are never ranked against each other."""
    identities = {at: runs[0].data.identity for at, runs in merged.judged.items()}
    distinct = list(dict.fromkeys(identities.values()))
    if len(distinct) == 1:
        return []
    keys = [key for key in varying([merged.configs[at] for at in identities]) if key in DATA_KEYS]
    spellings = {at: repr(merged.values(at, keys)) for at in identities}
    pairs = {(spellings[at], identities[at]) for at in identities}
    if len(pairs) == len(distinct) == len(set(spellings.values())) and "data" in keys:
        return keys
    for at, identity in identities.items():
        merged.configs[at][OTHER_DATA] = f"{distinct.index(identity) + 1} ({merged.configs[at]['data']})"
    return [OTHER_DATA]


def read_all(folders: Sequence[str | os.PathLike[str]]) -> Results:
    paths = list(dict.fromkeys(Path(folder).expanduser() for folder in folders))
    parts = [files.read(path) for path in paths]
    if len(parts) == 1:
        return parts[0]
    names = [path.resolve().name for path in paths]
    if len(set(names)) < len(names):
        names = list(map(str, paths))
    merged = Results(Facts(), [], [])
    for name, part in zip(names, parts, strict=True):
        _append(merged, part, name)

    every = [part.facts for part in parts]
    differing = varying([merged.configs[at] for at in merged.judged])
    # A key stays a condition if every sweep treats it so. Otherwise its values compete.
    conditions = [key for key in differing if key not in DATA_KEYS and all(key in facts.conditions for facts in every)]
    swept = {FOLDER_KEY, *(key for part in parts for key in part.axes)}
    one_machine = len({facts.provenance and facts.provenance.hardware for facts in every}) == 1
    merged.facts = replace(
        every[0],
        name=" and ".join(names),
        question=None,
        compare=[key for key in differing if key in swept and key not in (*conditions, *DATA_KEYS)],
        conditions=[*conditions, *_data_conditions(merged)],
        tuned=list(dict.fromkeys(key for facts in every for key in facts.tuned)),
        looks=max(facts.looks for facts in every),
        timing=one_machine and all(facts.timing for facts in every),
        command="\n".join(facts.command for facts in every),
        configuration="\n".join(facts.configuration for facts in every),
        runs="",
        model=None,
        model_problem=None,
        score=None,
    )
    return merged
