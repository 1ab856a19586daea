"""How often verdicts are wrong, and how often they are found, by simulating whole sweeps through `zerodl.sweep`.

python -m benchmarks.verdicts [--only PART] [--sweeps N]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

import joblib
import numpy as np
import pandas as pd

import zerodl
from benchmarks.sources import SOURCES
from zerodl.checks.dynamic import Setting
from zerodl.initializers import he
from zerodl.lab.result import Result

QUICK = {"hidden": 8, "mode": "minibatch", "batch_size": 16, "optimizer": "adam", "workers": 1, "test_share": 0}
SEEDS_APART = 1000  # Each simulated sweep has seeds of its own.
Row = tuple[str, ...]


def twin(fan_in: int, fan_out: int, rng: np.random.Generator, number: int = 0) -> np.ndarray:
    """He's weights, from a stream of the twin's own. All twins are equally good, and no two are alike in any seed.

    A negative number gives weights 30 times too large.
    """
    stream = np.random.default_rng([abs(number), int(rng.integers(1 << 62))])
    return he(fan_in, fan_out, stream) * (30 if number < 0 else 1)


def twins(good: int, bad: int = 0) -> dict[str, Setting]:
    return {"init": twin, "init__number": [*range(-bad, 0), *range(good)], "lr": 0.01}


def unlike(count: int) -> dict[str, Setting]:
    """On random labels all are equally accurate, but the lowest rates hardly move and the highest jump about."""
    return {"lr": zerodl.logspace(1e-4, 0.3, count), "metric": "val_accuracy"}


@dataclass(frozen=True)
class Case:
    words: str
    source: str
    rows: int
    keys: dict[str, Setting] = field(default_factory=dict)

    def sweep(self, draw: int, **more: Setting) -> Result:
        data = SOURCES[self.source](np.random.default_rng([1, draw]), self.rows)
        return zerodl.sweep(data=data, seed=SEEDS_APART * draw, **(QUICK | self.keys | more))


TUNED_TWINS = twins(2) | {"lr": None, "tune": "lr"}
WITH_DECAY = {"weight_decay": zerodl.interval(1e-5, 0.1, log=True)}
ONE_SPLIT = {"validation": 0.2}
EQUALS = [
    Case("2 twins, last epoch", "teacher", 200, twins(2) | {"keep": "last"}),
    Case("2 twins", "teacher", 200, twins(2)),
    Case("2 twins", "waves", 2000, twins(2)),
    Case("2 twins, one split", "teacher", 200, twins(2) | ONE_SPLIT),
    Case("2 twins, one split", "waves", 2000, twins(2) | ONE_SPLIT),
    Case("2 twins, `seeds=auto`", "teacher", 200, twins(2) | {"seeds": "auto"}),
    Case("2 twins, `seeds=auto`", "teacher", 2000, twins(2) | {"seeds": "auto"}),
    Case("2 twins, tuned", "waves", 200, TUNED_TWINS),
    Case("2 twins, tuned, one split", "teacher", 2000, TUNED_TWINS | ONE_SPLIT | {"epochs": 3}),
    Case("2 twins, tuned, 20 epochs", "teacher", 1000, TUNED_TWINS | {"epochs": 20}),
    Case("2 twins, tuned with decay, 20 epochs", "waves", 1000, TUNED_TWINS | WITH_DECAY | {"epochs": 20}),
    Case("6 twins, tuned", "teacher", 200, twins(6) | {"lr": None, "tune": "lr", "trials": 8, "epochs": 5}),
    Case("2 twins, tuned, `seeds=auto`", "teacher", 2000, TUNED_TWINS | {"seeds": "auto"}),
    Case(
        "2 twins under 5 conditions", "teacher", 200, twins(2) | {"epochs": [1, 2, 4, 8, 16], "compare": "init.number"}
    ),
    Case("10 twins among 50 bad ones", "teacher", 200, twins(10, 50)),
    Case("60 twins", "waves", 2000, twins(60) | {"epochs": 3}),
    Case("2 rates, unequally noisy", "noise", 200, unlike(2)),
    Case("2 rates, unequally noisy, `seeds=auto`", "coins", 200, unlike(2) | {"seeds": "auto"}),
    Case("2 rates, unequally noisy, one split", "noise", 2000, unlike(2) | ONE_SPLIT),
    Case("60 rates, unequally noisy", "noise", 200, unlike(60)),
    Case("2 twins, regression", "prices", 200, twins(2)),
    Case("2 twins, regression", "prices", 2000, twins(2) | {"epochs": 3}),
]
UNEQUALS = [
    Case("Rates 0.003 and 0.01", "teacher", 200, {"lr": [0.003, 0.01]}),
    Case("Rates 0.003 and 0.01, `seeds=auto`", "teacher", 2000, {"lr": [0.003, 0.01], "seeds": "auto"}),
    Case("Widths 4 and 8, by accuracy", "teacher", 2000, {"hidden": [4, 8], "lr": 0.01, "metric": "val_accuracy"}),
]
ON_NOISE = {"metric": "val_accuracy", "hidden": 32, "lr": 0.01, "epochs": 20}
SEARCH = {
    "lr": zerodl.interval(1e-4, 0.3, log=True),
    "weight_decay": zerodl.interval(1e-5, 0.1, log=True),
    "trials": 32,
}
RANDOM_LABELS = [
    Case("Folds, best epoch", "noise", 200, ON_NOISE),
    Case("One split, best epoch", "noise", 200, ON_NOISE | ONE_SPLIT),
    Case("Folds, best epoch, `patience=3`", "noise", 200, ON_NOISE | {"patience": 3}),
    Case("Folds, 32 trials", "noise", 200, ON_NOISE | SEARCH),
    Case("One split, 32 trials", "noise", 200, ON_NOISE | SEARCH | ONE_SPLIT),
]
LEARNERS = [
    {"hidden": hidden, "lr": lr, "epochs": epochs}
    for hidden, lr in [((), 0.01), (8, 0.003), (8, 0.02), (64, 0.001), (64, 0.005), ((32, 32), 0.002)]
    for epochs in (10, 30)
]


def over_draws(measure: Callable[[int], object], draws: range, workers: int = -1) -> np.ndarray:
    return np.array(joblib.Parallel(workers)(map(joblib.delayed(measure), draws)))


def an_equal_is_called_worse(case: Case, draw: int) -> bool:
    """With no margin, so that "the same" hides nothing."""
    ranking = case.sweep(draw, margin=0).ranking
    equals = ranking[ranking["init.number"] >= 0] if "init.number" in ranking else ranking
    return bool((equals.verdict == "worse").any())


def true_gap(case: Case, draw: int) -> float:
    """The first contender's score less the second's. Its mean over many draws is the truth."""
    ranking = case.sweep(draw, seeds=10).ranking
    first, second = ranking.sort_values(ranking.columns[0]).score
    return float(first - second)


def is_called_the_same(case: Case, margin: float, draw: int) -> bool:
    return bool((case.sweep(draw, margin=margin).ranking.verdict == "same").any())


def score(case: Case, draw: int) -> float:
    return float(case.sweep(draw).ranking.score[0])


def pair_verdicts(case: Case, draw: int) -> list[tuple[float, int]]:
    """For each pair of learners, as a sweep of those two would have it: the first's lead, and who is named."""
    from zerodl.lab.answers.comparison import Pair
    from zerodl.lab.answers.statistics import level_for

    scored = [case.sweep(draw, **learner).judgement.ranked[0].scored for learner in LEARNERS]
    found = []
    for first, second in combinations(scored, 2):
        assert first and second
        pair = Pair(first, second)
        low, high = pair.interval(level_for([2]))
        found.append((pair.lead, int(low > 0) - int(high < 0)))
    return found


def found_and_wrong(source: str, keys: dict[str, Setting], draws: range, workers: int = -1) -> tuple[float, float]:
    """The shares of pairs in which the truly better learner is named, and the truly worse one."""
    leads, sides = over_draws(partial(pair_verdicts, Case("", source, 200, keys)), draws, workers).transpose(2, 0, 1)
    truth = np.sign(leads.mean(0))
    return float(np.mean(sides == truth)), float(np.mean(sides == -truth))


def false_worse(sweeps: int, cases: Sequence[Case] = EQUALS) -> Iterator[Row]:
    yield "Contenders", "Data", "Rows", "Sweeps in which an equal is called worse"
    for case in cases:
        share = over_draws(partial(an_equal_is_called_worse, case), range(sweeps)).mean()
        yield case.words, case.source, f"{case.rows:,}", f"{share:.1%}"


def false_same(sweeps: int) -> Iterator[Row]:
    yield "Contenders", "Data", "Rows", "True gap, and margin", "Sweeps that say the same"
    for case in UNEQUALS:
        gap = abs(over_draws(partial(true_gap, case), range(sweeps, sweeps + sweeps // 2)).mean())
        share = over_draws(partial(is_called_the_same, case, gap), range(sweeps)).mean()
        yield case.words, case.source, f"{case.rows:,}", f"{gap:.3f}", f"{share:.1%}"


def flattery(sweeps: int) -> Iterator[Row]:
    yield "On 200 random labels", "Mean ranked accuracy", "Its standard error"
    for case in RANDOM_LABELS:
        scores = over_draws(partial(score, case), range(sweeps // 5))
        yield case.words, f"{scores.mean():.4f}", f"{scores.std() / len(scores) ** 0.5:.4f}"


def power(sweeps: int) -> Iterator[Row]:
    yield "200 rows of", "Design", "True differences found", "Wrong one named"
    designs: dict[str, dict[str, Setting]] = {
        "The default": {},
        "One split of 10%": {"validation": 0.1},
        "The same, last epoch": {"validation": 0.1, "keep": "last"},
    }
    for source in ("teacher", "waves"):
        for words, keys in designs.items():
            found, wrong = found_and_wrong(source, keys, range(sweeps // 10))
            yield source, words, f"{found:.0%}", f"{wrong:.1%}"


def clearly_worse(ranking: pd.DataFrame, runs: pd.DataFrame) -> pd.Series:
    """The verdicts of the rates whose loss is five times the leader's in every seed."""
    losses = runs.pivot(index="lr", columns="seed", values="val_loss").fillna(np.inf)
    far_behind = (losses >= 5 * losses.loc[ranking.lr[0]]).all(axis=1)
    return ranking.set_index("lr").verdict[far_behind.index[far_behind]]


def large_grid(sweeps: int) -> Iterator[Row]:
    yield "Grid", "Five times the leader's loss in every seed", "Of those, called worse"
    result = zerodl.sweep(lr="range(0.00005,0.10001,0.00005)", steps=2000, train_rows=2000)
    verdicts = clearly_worse(result.ranking, result.runs)
    yield "2,000 rates on the digits", str(len(verdicts)), str((verdicts == "worse").sum())


def against_a_grid(keys: dict[str, Setting], customary: float) -> tuple[float, float, str, float]:
    """The tuned rate and the grid's best, the verdict on the former, and the share of the grid's steps that it took."""
    tuned = zerodl.sweep(tune="lr", **keys)
    grid = zerodl.sweep(lr=zerodl.logspace(customary / 100, customary * 100, 17), **keys)
    rates = float(tuned.ranking.lr[0]), float(grid.ranking.lr[0])
    verdict = "equal"
    if not np.isclose(*rates, rtol=0.01):
        # On fresh seeds, since the grid's own have favoured its choice.
        rematch = zerodl.sweep(lr=list(rates), margin=0, seed=SEEDS_APART, **keys)
        verdict = rematch.ranking.set_index("lr").verdict[rates[0]]
    return *rates, verdict, tuned.runs.steps.sum() / grid.runs.steps.sum()


def tuning(sweeps: int) -> Iterator[Row]:
    yield "Data", "Optimizer", "Tuned rate", "The grid's best", "The tuned against it", "Share of the grid's steps"
    rng = np.random.default_rng(0)
    tables: dict[str, dict[str, Setting]] = {
        "digits, 2,000 rows": {"train_rows": 2000},
        "teacher, 1,000 rows": {"data": SOURCES["teacher"](rng, 1000)},
    }
    tables["waves, 300 rows"] = {"data": SOURCES["waves"](rng, 300)}
    for words, keys in tables.items():
        for optimizer, customary in (("sgd", 0.01), ("adam", 0.001)):
            tuned, best, verdict, share = against_a_grid(keys | {"optimizer": optimizer}, customary)
            yield words, optimizer, f"{tuned:.3g}", f"{best:.3g}", verdict, f"{share:.0%}"


def main() -> None:
    parts = {part.__name__: part for part in (false_worse, false_same, flattery, power, large_grid, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--sweeps", type=int, default=1000, help="of each kind; flattery takes a fifth, power a tenth")
    args = parser.parse_args()
    for part in [parts[args.only]] if args.only else parts.values():
        for at, row in enumerate(part(args.sweeps)):
            print(f"| {' | '.join(row)} |", flush=True)
            if at == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
