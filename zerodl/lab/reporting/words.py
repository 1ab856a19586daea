"""An answer in sentences, for the terminal, the page and Python alike."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from zerodl.checks.text import counted
from zerodl.checks.values import joined, show
from zerodl.lab.answers.answer import Answer, Contest, KeyEffect, Standing
from zerodl.lab.answers.comparison import Comparison, Remedy, Verdict
from zerodl.lab.answers.findings import Finding, Kind, is_at_chance
from zerodl.lab.answers.outline import cause_of_failure
from zerodl.lab.config.options import Options
from zerodl.lab.reporting.notation import needs_exponent, number, written
from zerodl.lab.results.records import Results, label_of
from zerodl.specs.metrics import Measure

MOST_NAMED = 3  # Contenders, values or conditions that one sentence names.
MOVE_THE_BEST_RATE = ("optimizer", "mode", "batch_size", "net", "hidden", "depth", "activation", "loss", "schedule")
VERDICTS = {Verdict.WORSE: "worse", Verdict.SAME: "the same for practical purposes", Verdict.UNDECIDED: "undecided"}
BEHIND = {Verdict.WORSE: "is worse", Verdict.SAME: "is the same, behind", Verdict.UNDECIDED: "is undecided, behind"}


class Paragraph(NamedTuple):
    """One contest's outcome, and the comparisons behind it."""

    headline: str
    details: list[str]


def _digits(comparison: Comparison) -> int:
    """Two, or as many more as it takes to tell a narrow interval's ends apart."""
    return next((digits for digits in (2, 3) if number(comparison.low, digits) != number(comparison.high, digits)), 4)


def behind(comparison: Comparison, exponent: bool) -> str:
    return written(comparison.behind, _digits(comparison), exponent)


def span(comparison: Comparison, exponent: bool) -> str:
    if not _has_interval(comparison):
        return ""
    return " to ".join(written(end, _digits(comparison), exponent) for end in (comparison.low, comparison.high))


def _has_interval(comparison: Comparison) -> bool:
    return math.isfinite(comparison.low) and math.isfinite(comparison.high)


def gap(comparison: Comparison, unit: str = "") -> str:
    """Such as "0.2 (0.1 to 0.3)"."""
    exponent = needs_exponent([comparison.behind, comparison.low, comparison.high])
    size = behind(comparison, exponent) + unit
    return f"{size} ({span(comparison, exponent)})" if _has_interval(comparison) else size


def unit(answer: Answer) -> str:
    return " s" if answer.metric.measure is Measure.TIME else ""


def guessing(standing: Standing) -> str:
    """An aside to a score, where that of guessing is known."""
    guess = standing.scored.guess if standing.scored else np.nan
    return "" if np.isnan(guess) else f" (guessing gives {number(guess)})"


def score_of(standing: Standing, answer: Answer) -> str:
    return f"{answer.metric.words} of {number(standing.score)}{unit(answer)}{guessing(standing)}"


def held_together(name: str) -> str:
    """Brackets keep a name of several parts apart from its neighbours in a list."""
    return f"[{name}]" if ", " in name else name


def some(names: list[str]) -> str:
    """The first few, and how many more."""
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more"]
    return joined(names)


def name_of(results: Results, config: int, with_tuned: bool = False) -> str:
    """A contender among its rivals."""
    tuned = label_of(
        {key: value for key, value in results.values(config, results.facts.tuned).items() if value is not None}
    )
    name = held_together(label_of(results.values(config, results.facts.compare)))
    return f"{name} (tuned to {tuned})" if with_tuned and tuned and name else name or tuned


def when(answer: Answer) -> str:
    """Such as "after epoch 10"."""
    runs = [run for standing in answer.ranked if standing.scored for run in standing.scored.runs]
    if answer.metric.measure is Measure.TIME:
        return "of a whole run"
    if answer.epoch is None and any(standing.scored and standing.scored.at_best for standing in answer.ranked):
        return "at the best epoch"
    lengths = {run.history.epochs for run in runs if run.history}
    return (
        f"after epoch {answer.epoch or min(lengths)}" if answer.epoch or len(lengths) == 1 else "after the last epoch"
    )


def basis(answer: Answer) -> str:
    """Such as "on 10,000 validation rows"."""
    scored = [standing.scored for standing in answer.ranked if standing.scored]
    if not scored or not answer.metric.split.held_out:
        return ""
    counts = sorted({own.rows for own in scored})
    rows = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]]))
    folds = {own.runs[0].data.folds if own.folded else 1 for own in scored}
    in_folds = f", in {min(folds)} folds" if len(folds) == 1 and min(folds) > 1 else ""
    return f"on {rows} {answer.metric.split.value} rows{in_folds}"


def measure(answer: Answer) -> str:
    """What the scores are, as in "mean validation loss after epoch 10, on 10,000 validation rows"."""
    return ", ".join(filter(None, [f"mean {answer.metric.words} {when(answer)}", basis(answer)]))


def remedy(found: Remedy, short: bool = False) -> str:
    if found.seeds:
        return f"needs about {found.seeds} seeds" if short else f"About {found.seeds} seeds would probably settle it."
    if found.tuning:
        return "needs surer tuning" if short else "Most of the doubt is in the tuning, which gets surer up to 80 seeds."
    if found.rows_factor:
        factor = f"{float(f'{max(found.rows_factor, 1.5):.2g}'):,g}"
        if short:
            return f"needs about {factor} times the rows"
        return f"More seeds alone are unlikely to settle it: it would take about {factor} times the rows."
    return "needs a wider margin" if short else "More seeds are unlikely to settle it."


def diverged(standing: Standing) -> str:
    scored = standing.scored
    return f"diverged in {scored.diverged.sum()} of {counted(len(scored.runs), 'seed')}" if scored else ""


def why_failed(contest: Contest, failed: list[Standing], results: Results, named: bool = False) -> str:
    """A clause on the first of these contenders whose start explains it. Empty if none has such a cause.

    The contender is `named` on request, and where there are several.
    """
    for standing in failed:
        if cause := cause_of_failure(contest, standing, results):
            whose = f" of {name_of(results, standing.config)}" if named or len(failed) > 1 else ""
            return f": at the start{whose}, {cause.finding}"
    return ""


def against_leader(contest: Contest, standing: Standing, results: Results) -> str:
    comparison, scored = standing.comparison, standing.scored
    assert comparison and scored
    verdict = f"{name_of(results, standing.config, with_tuned=True)} is {VERDICTS[comparison.verdict]}"
    if np.isinf(standing.cost):
        return f"{verdict}: it {diverged(standing)}."
    if comparison.seeds < 2:
        return f"{verdict}: it has {'one seed' if comparison.seeds else 'no seed'} in common with the leader."
    leader = contest.standings[0].scored
    shared = (
        f" on the {comparison.seeds} seeds that both have" if leader and len(leader.runs) > comparison.seeds else ""
    )
    if comparison.verdict is Verdict.WORSE:
        sentence = f"{verdict} by {gap(comparison)}, and behind in {comparison.wins} of {comparison.seeds} seeds."
    elif comparison.verdict is Verdict.SAME:
        sentence = f"{verdict}: behind by {gap(comparison)}{shared}, within the margin of {number(contest.margin)}."
    else:
        assert comparison.remedy
        sentence = f"{verdict}: behind by {gap(comparison)}{shared}. {remedy(comparison.remedy)}"
        if not comparison.remedy.seeds and _has_interval(comparison):
            largest = number(max(-comparison.low, comparison.high), 2)
            sentence += f" Either will do if a difference of {largest} does not matter."
    if scored.diverged.any():
        sentence += f" It {diverged(standing)}."
    elif comparison.verdict is Verdict.WORSE and is_at_chance(scored):
        sentence += f" It does no better than guessing{why_failed(contest, [standing], results)}."
    return sentence


def _effect(effect: KeyEffect, contest: Contest, results: Results) -> str:
    def value(standing: Standing) -> str:
        return show(results.value(standing.config, effect.key))

    outcomes = list(zip(effect.bests, effect.verdicts, strict=True))
    shown = outcomes if len(outcomes) <= MOST_NAMED + 1 else [*outcomes[: MOST_NAMED - 1], outcomes[-1]]
    parts = []
    for best, verdict in shown:
        assert best.comparison
        if np.isinf(best.cost):
            parts.append(f"{value(best)} diverges")
        else:
            parts.append(f"{value(best)} {BEHIND[verdict]} by {gap(best.comparison)}")
    if len(shown) < len(outcomes):
        parts.append(f"in all, {_tally(effect.verdicts)}")
    return f"{effect.key}: {value(contest.standings[0])} leads; {'; '.join(parts)}."


def by_key(contest: Contest, results: Results) -> Iterator[str]:
    mattering = [effect for effect in contest.effects if Verdict.WORSE in effect.verdicts]
    if mattering:
        size = "divergence" if np.isinf(mattering[0].size) else f"up to {number(mattering[0].size, 2)}"
        opening = f"{mattering[0].key} matters most: a wrong value costs {size}."
    elif any(rival.verdict is Verdict.WORSE for rival in contest.rivals):
        opening = "No key is shown to matter alone, only combinations of them."
    else:
        opening = "No key is shown to matter."
    yield f"{opening} Each value at its best over the other keys:"
    yield from (_effect(effect, contest, results) for effect in contest.effects)


def _tally(verdicts: list[Verdict]) -> str:
    counts = Counter(verdicts)
    words = {Verdict.WORSE: "worse", Verdict.SAME: "the same", Verdict.UNDECIDED: "undecided"}
    return joined(
        f"{counts[verdict]:,} {'is' if counts[verdict] == 1 else 'are'} {own}"
        for verdict, own in words.items()
        if counts[verdict]
    )


def headline(contest: Contest, answer: Answer) -> str:
    leader, results = contest.leader, answer.results
    if leader is None or leader.scored is None:
        return "No configuration trained soundly in most of its seeds, so there is nothing to rank."
    score = score_of(leader, answer)
    name, rivals = name_of(results, leader.config, with_tuned=True), contest.rivals
    if not rivals:
        return f"{name or 'The network'} has a {score}."
    if len(leader.scored.runs) == 1:
        return f"{name} leads, with a {score}. One seed cannot judge, since another may give another order."
    if leader.verdict is Verdict.BEST:
        return f"{name} is best, with a {score}."
    same, undecided = (
        [name_of(results, rival.config) for rival in rivals if rival.verdict is verdict]
        for verdict in (Verdict.SAME, Verdict.UNDECIDED)
    )
    if len(rivals) > MOST_NAMED + 1 or len(results.facts.compare) > 1:
        return f"{name} leads, with a {score}. Of the others, {_tally([rival.verdict for rival in rivals])}."
    if undecided:
        return f"{name} leads, with a {score}, but is not shown to beat {joined(undecided, 'or')}."
    if same:
        return f"{name} leads, with a {score}, but {joined(same)} will do as well."
    return f"{name} beats all that ran, with a {score}."


def paragraph(contest: Contest, answer: Answer, most: int) -> Paragraph:
    results, opening = answer.results, headline(contest, answer)
    if contest.condition:
        opening = f"With {label_of(contest.condition)}: {opening}"
    rivals = contest.rivals
    if not rivals or all(rival.comparison and rival.comparison.seeds == 1 for rival in rivals):
        return Paragraph(opening, [])
    keys = list(by_key(contest, results)) if len(contest.effects) > 1 else []
    if keys and len(rivals) > most:
        return Paragraph(opening, keys)
    if len(rivals) > most:  # The closest ones, and the first that is shown to be worse.
        worse = [rival for rival in rivals[most - 1 :] if rival.verdict is Verdict.WORSE]
        rivals = [*rivals[: most - 1], *(worse or rivals[most - 1 :])[:1]]
    each = [against_leader(contest, own, results) for own in rivals]
    return Paragraph(opening, each + keys)


def _finding(finding: Finding, contest: Contest, answer: Answer) -> str:
    leader = contest.standings[0]
    assert leader.scored
    who = "The leader" if contest.rivals else "The network"
    before, after = number(finding.before, 3), number(finding.after, 3)
    change = f"its {finding.metric.words} went from {before} after epoch {finding.epoch} to {after} at the end"
    if finding.kind is Kind.NOT_LEARNED:
        return f"Nothing has learned: {who.lower()} does no better than guessing."
    if finding.kind is Kind.NOT_SHOWN_TO_LEARN:
        return f"Nothing is shown to have learned: {who.lower()}'s edge over guessing could be luck."
    if finding.kind is Kind.STILL_IMPROVING:
        consequence = "could change the order" if contest.rivals else "would help"
        return f"{who} is still improving: {change}. More epochs {consequence}."
    advice = "It is scored before that." if leader.scored.at_best else "keep=best would score it before that."
    return f"{who} overfits: {change}. {advice}"


def _is_moot(finding: Finding, contest: Contest, answer: Answer) -> bool:
    results, score = answer.results, answer.results.facts.score
    if finding.kind is Kind.OVERFITS:  # Whoever keeps the lowest loss expects it to rise again.
        return results.configs[contest.standings[0].config].get("keep") == "lowest_loss"
    if finding.kind is Kind.NOT_SHOWN_TO_LEARN and len(answer.contests) == 1 and score and score.classes:
        balanced = score.classes.balanced_accuracy  # Where classes are uneven, it shows what the accuracy cannot.
        return answer.metric.measure is Measure.ACCURACY and not score.rivals and balanced.low > balanced.guessing
    return False


def _findings(answer: Answer, said: Collection[Kind]) -> Iterator[str]:
    """Each kind once, under the first condition that has it."""
    by_kind: dict[Kind, list[tuple[Finding, Contest]]] = {}
    for contest in answer.contests:
        for finding in contest.findings:
            if finding.kind not in said and not _is_moot(finding, contest, answer):
                by_kind.setdefault(finding.kind, []).append((finding, contest))
    for (finding, contest), *others in by_kind.values():
        sentence = _finding(finding, contest, answer)
        if contest.condition:
            sentence = f"With {label_of(contest.condition)}: {sentence}"
        if others:
            sentence += f" Likewise with {some([label_of(other.condition) for _, other in others])}."
        yield sentence


def _edges(results: Results) -> Iterator[str]:
    found: dict[tuple[str, str], list[int]] = {}
    for tuning in results.tunings:
        for key, edge in tuning.edges.items():
            found.setdefault((key, edge), []).append(tuning.config)
    for (key, edge), configs in found.items():
        values = some(list(dict.fromkeys(show(results.value(at, key)) for at in configs)))
        whose = f" for {some([results.label(at) for at in configs])}" if results.axes else ""
        beyond = "higher" if edge == "highest" else "lower"
        yield f"The tuned {key}{whose} ({values}) is at the edge of its range, so a {beyond} one may do better."


def _untuned(answer: Answer) -> Iterator[str]:
    facts = answer.results.facts
    keys = [key for key in facts.compare if key in MOVE_THE_BEST_RATE]
    rate_is_varied = "lr" in (*facts.tuned, *facts.compare, *facts.conditions)
    any_worse = any(rival.verdict is Verdict.WORSE for contest in answer.contests for rival in contest.rivals)
    if keys and any_worse and not rate_is_varied and answer.metric.measure is not Measure.TIME:
        yield f"The best rate depends on {joined(keys)}, and was not searched for. tune=lr judges each at its own."


def _unsettled(answer: Answer) -> Iterator[str]:
    comparisons = [rival.comparison for contest in answer.contests for rival in contest.rivals if rival.comparison]
    needed = [own.remedy.seeds for own in comparisons if own.remedy and own.remedy.seeds]
    if answer.results.facts.looks == 1 and needed and min(needed) <= Options.max_seeds:
        yield "More seeds could settle what is undecided. seeds=auto adds them where they are needed."


def cautions(answer: Answer, said: Collection[Kind] = ()) -> list[str]:
    """What could make the answer mislead, but for the kinds of finding that have been `said`."""
    results = answer.results
    warnings = dict.fromkeys(warning for data in results.data_sets for warning in data.warnings)
    lines = [*(f"Warning: {warning}." for warning in warnings), *_findings(answer, said), *_edges(results)]
    lines += [*_untuned(answer), *_unsettled(answer)]
    leaders = [contest.leader for contest in answer.contests if contest.leader]
    if shaky := [leader for leader in leaders if leader.scored and leader.scored.diverged.any()]:
        lines.append(f"The leader {diverged(shaky[0])}; each counts as its worst run or as guessing.")
    if len(answer.contests) > 1 and not any(contest.rivals for contest in answer.contests):
        lines.append(f"Scores under different values of {joined(results.facts.conditions)} are not ranked together.")
    return lines


def answer_lines(answer: Answer, most_contests: int, most_details: int) -> list[str]:
    lines = []
    for contest in answer.contests[:most_contests]:
        opening, details = paragraph(contest, answer, most_details)
        lines += [opening, *(f"  {detail}" for detail in details)]
    if len(answer.contests) > most_contests:
        lines.append(f"ranking.csv has {counted(len(answer.contests) - most_contests, 'more condition')}.")
    return lines + cautions(answer)
