"""What the terminal and the page say beside the answer: runs that went wrong, and the saved model."""

from __future__ import annotations

from collections import Counter

from zerodl.checks.text import counted
from zerodl.lab.answers.answer import Answer, Contest, Standing
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import Kind
from zerodl.lab.reporting import model_score, words
from zerodl.lab.results.records import MODEL_KEY, Results, Status
from zerodl.specs.metrics import METRICS, Split

MOST_CAUSES = 10
BASELINE_NAMES = {"linear": "The linear model", "boosting": "Gradient boosting"}


def problems(results: Results) -> list[str]:
    """Diverged runs, then failed and skipped ones by cause. A trial that diverges is only a trial that lost."""
    lines, judging = [], [run for run in results.runs if not run.searching]
    if count := sum(run.status is Status.DIVERGED for run in judging):
        lines.append(f"{count:,} of {len(judging):,} runs diverged.")
    causes = Counter((run.status, run.error) for run in results.runs if not run.history)
    for (status, error), count in causes.most_common(MOST_CAUSES):
        lines.append(f"{counted(count, 'run')} {status}: {error}")
    if len(causes) > MOST_CAUSES:
        lines.append(f"runs.csv has {counted(len(causes) - MOST_CAUSES, 'more cause')}.")
    return lines


def _model_config(results: Results) -> int | None:
    model = results.facts.model
    return next((at for at in results.judged if model and results.configs[at] == model.config), None)


def _outranked(answer: Answer) -> tuple[Contest, Standing] | None:
    """Where the saved model stands, if it leads nowhere."""
    config = _model_config(answer.results)
    places = [(contest, own) for contest in answer.contests for own in contest.standings if own.config == config]
    if not places or any(own is contest.standings[0] for contest, own in places):
        return None
    return places[0]


def _winning_baseline(answer: Answer) -> list[str]:
    if (place := _outranked(answer)) is None:
        return []
    (contest, own), results = place, answer.results
    leader = contest.standings[0].config
    if not results.is_baseline(leader) or own.verdict is not Verdict.WORSE or own.comparison is None:
        return []
    name = BASELINE_NAMES[results.configs[leader][MODEL_KEY]]
    return [
        f"{name} beats the saved network, by {words.gap(own.comparison, words.unit(answer))} in {answer.metric.words}. "
        "Only networks are saved, so fit it with scikit-learn to use it."
    ]


def model_is_not_the_leader(answer: Answer) -> str | None:
    """The model is chosen without the test rows, so a table that is ranked by them may disagree."""
    if (place := _outranked(answer)) is None:
        return None
    (contest, own), results = place, answer.results
    if results.is_baseline(contest.standings[0].config):
        return None
    config = own.config
    standing = "calls it worse than" if own.verdict is Verdict.WORSE else "puts it behind"
    sentence = (
        f"The saved model, {results.label(config)}, is not the leader: "
        f"the ranking by {answer.metric.words} {standing} {results.label(contest.standings[0].config)}."
    )
    if answer.metric.split is not Split.TEST:
        return sentence
    advice = "" if results.has(Split.VALIDATION) else "; leave out validation=0 to choose it soundly"
    return f"{sentence} The test rows never choose the model{advice}."


def saved_model(answer: Answer) -> str | None:
    results = answer.results
    model, config = results.facts.model, _model_config(results)
    if model is None or config is None:
        return None
    if results.facts.model_problem:
        return f"There is no model.npz, since {results.facts.model_problem}."
    keys = [key for key in (*results.axes, *results.facts.tuned) if key != MODEL_KEY]
    whose = f" of {results.label(config, keys)}, chosen for its mean {METRICS[model.metric].words}" if keys else ""
    when = f", after epoch {model.epoch}" if model.epoch else ""
    chosen = f"model.npz holds one run{whose}: seed {model.seed}{when}."
    if model.runs > 1:
        chosen = f"model.npz holds the average of {model.runs:,} runs{whose}. The ranking is of single runs."
    return " ".join(filter(None, [chosen, model_is_not_the_leader(answer)]))


def about_the_model(answer: Answer) -> list[str]:
    """What its user must not miss."""
    return _winning_baseline(answer) + model_score.never_predicted(answer.results)


def beside_summary(answer: Answer) -> list[str]:
    """Cautions and problems, less what the summary of a lone contest says itself."""
    said = [Kind.NOT_LEARNED] if len(answer.contests) == 1 else []
    return about_the_model(answer) + words.cautions(answer, said) + problems(answer.results)
