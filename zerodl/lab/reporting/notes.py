"""What the terminal and the page say beside the answer: runs that went wrong, and the saved model."""

from __future__ import annotations

from collections import Counter

from zerodl.checks.text import counted
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import Kind
from zerodl.lab.reporting import words
from zerodl.lab.results.records import Results, Status
from zerodl.specs.metrics import METRICS, Split

MOST_CAUSES = 10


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


def model_is_not_the_leader(answer: Answer) -> str | None:
    """The model is chosen without the test rows, so a table that is ranked by them may disagree."""
    results, config = answer.results, _model_config(answer.results)
    places = [(contest, own) for contest in answer.contests for own in contest.standings if own.config == config]
    if config is None or any(own is contest.standings[0] for contest, own in places):
        return None
    contest, own = places[0]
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
    keys = [*results.axes, *results.facts.tuned]
    whose = f" of {results.label(config, keys)}, chosen for its mean {METRICS[model.metric].words}" if keys else ""
    when = f", after epoch {model.epoch}" if model.epoch else ""
    chosen = f"model.npz holds one run{whose}: seed {model.seed}{when}."
    return " ".join(filter(None, [chosen, model_is_not_the_leader(answer)]))


def beside_summary(answer: Answer) -> list[str]:
    """Cautions and problems, less what the summary of a lone contest says itself."""
    said = [Kind.NOT_LEARNED] if len(answer.contests) == 1 else []
    return words.cautions(answer, said) + problems(answer.results)
