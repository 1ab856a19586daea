"""The keys that take one value for a whole sweep, and finding any key by its name."""

from __future__ import annotations

from dataclasses import dataclass

from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.checks.values import Whole, flag, one_of, or_auto
from zerodl.specs.config import GROUPS, KEYS
from zerodl.specs.keys import Form, Key, key, keys_of
from zerodl.specs.metrics import METRICS, VAL_LOSS, Metric

MOST_RUNS, MOST_TRIALS, MOST_WORKERS = 1_000_000, 10_000, 1024
FIRST_ROUND = 10  # The seeds that `seeds=auto` starts with.


@dataclass(frozen=True)
class Options:
    experiment: str | None = key(None, values.text, "A named experiment, which the other keys then override")
    adapt: str | None = key(None, values.text, "A function that sets further keys by the data's task and size")
    question: str | None = key(None, values.text, "The report's heading", form=Form.VERBATIM)
    metric: str = key("auto", one_of("auto", *METRICS), "What ranks the contenders; auto goes by the task")
    margin: float | None = key(None, values.not_negative, "A difference too small to matter; null goes by the metric")
    compare: tuple[str, ...] | None = key(None, values.names, "The keys that the question is about", form=Form.LIST)
    baselines: bool = key(False, flag, "Also judge a linear model and gradient boosting, on the same folds")
    tune: tuple[str, ...] | None = key(None, values.names, "Keys at whose best value each is judged", form=Form.LIST)
    trials: int | None = key(None, Whole(2, MOST_TRIALS), "Points to try; null is 16 for one interval, 32 for more")
    seeds: int | str = key(10, or_auto(Whole(1, MOST_RUNS)), "Runs for each contender; auto adds them while they help")
    max_seeds: int = key(160, Whole(2, MOST_RUNS), "Where seeds=auto stops")
    seed: tuple[int, ...] = key((0,), values.seed_list, "The first seed", form=Form.LIST)

    timing: bool = key(False, flag, "One run at a time after a warm-up, for times that can be compared")
    workers: int | None = key(None, Whole(1, MOST_WORKERS), "null is all usable cores")
    cluster: str | None = key(None, values.text, "A Dask scheduler, such as tcp://HOST:8786", form=Form.VERBATIM)
    skip_missing: bool = key(False, flag, "List a missing GPU's runs as skipped, instead of stopping")
    rerun: bool = key(False, flag, "Train again what is already stored")
    dry_run: bool = key(False, flag, "Say what the sweep would cost, and train nothing")

    save_model: str = key("best", one_of("best", "average", "all"), "best, average (the leader's runs as one) or all")
    out: str = key("results", values.text, "Holds the run store and each sweep's folder", form=Form.VERBATIM)
    name: str | None = key(None, values.folder_name, "Of that folder; null derives one", form=Form.VERBATIM)

    @property
    def ranked_by(self) -> Metric:
        """As far as is known before the data is read. For regression, `auto` then becomes the RMSE."""
        return METRICS.get(self.metric, VAL_LOSS)

    @property
    def rounds(self) -> list[int]:
        """The numbers of seeds at which the answer is looked at."""
        if isinstance(self.seeds, int):
            return [self.seeds]
        counts = [min(FIRST_ROUND, self.max_seeds)]
        while counts[-1] < self.max_seeds:
            counts.append(min(2 * counts[-1], self.max_seeds))
        return counts


OPTIONS = keys_of(Options)
ALL_KEYS = KEYS | OPTIONS
KNOWN_ELSEWHERE = {  # As scikit-learn, Keras, PyTorch and Optuna say.
    "learning_rate": "lr",
    "learning_rate_init": "lr",
    "hidden_layer_sizes": "hidden",
    "units": "hidden",
    "layers": "depth",
    "solver": "optimizer",
    "momentum": "optimizer.momentum",
    "alpha": "weight_decay",
    "max_iter": "epochs",
    "early_stopping": "patience",
    "initializer": "init",
    "dataset": "data",
    "target": "label",
    "cv": "folds",
    "scoring": "metric",
    "validation_split": "validation",
    "test_size": "test_share",
    "n_jobs": "workers",
    "n_trials": "trials",
    "random_state": "seed",
}


def is_setting(name: str) -> bool:
    """Whether this names a setting of a piece, as `init.std` does."""
    group, dot, _ = name.partition(".")
    return bool(dot) and group in GROUPS


def key_named(name: str) -> Key:
    """A setting is checked later, against the piece that has it."""
    if name in ("optimizer.lr", "optimizer.weight_decay"):
        raise InputError(f"{name} cannot be set; use {name.removeprefix('optimizer.')}=")
    if name.endswith("._target_"):
        raise InputError(f"{name} cannot be set; use a YAML file and --config-dir")
    if is_setting(name):
        return Key(None, lambda value: value, "", name=name)
    if name in KNOWN_ELSEWHERE:
        raise InputError(f"{name} is not a key; here it is {KNOWN_ELSEWHERE[name]}")
    if name not in ALL_KEYS:
        raise InputError(f"{name} is not a key; {values.suggest(name, ALL_KEYS)}`zerodl run --help` lists them")
    return ALL_KEYS[name]


def column_order(name: str) -> int:
    """Where a key stands among the columns of a table. A piece's settings stand with the piece."""
    group = name.partition(".")[0]
    return list(KEYS).index(group) if group in KEYS else -1
