"""The first screen: a title that names the question and the data, and the answer in up to three sentences."""

from __future__ import annotations

import re
from statistics import median_low

from zerodl.checks.text import clipped, counted
from zerodl.checks.values import joined, show
from zerodl.lab.answers.answer import Answer, Contest, KeyEffect, Standing
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import Kind
from zerodl.lab.answers.outline import Outline, has_finding, outline
from zerodl.lab.reporting import standings, words
from zerodl.lab.reporting.notation import extent, number
from zerodl.lab.results.merge import OTHER_DATA
from zerodl.lab.results.records import Results, label_of
from zerodl.specs.config import DATA_KEYS
from zerodl.specs.metrics import Measure

NOUNS = {
    "init": "initializer",
    "lr": "learning rate",
    "hidden": "hidden size",
    "net": "network",
    "mode": "training mode",
    "batch_size": "batch size",
    "weight_decay": "weight decay",
    "epochs": "number of epochs",
    "steps": "number of steps",
}
PLAIN_NOUNS = ("optimizer", "activation", "depth", "dropout", "loss", "schedule", "engine", "device", "sweep", "model")
MOST_SENTENCES = 3


def _nouns(keys: list[str]) -> str:
    return words.some([key if key in PLAIN_NOUNS else NOUNS.get(key, f"value of {key}") for key in keys])


def _data_names(results: Results) -> list[str]:
    """A file goes by its name, without its folder."""
    paths = dict.fromkeys(show(results.configs[at].get("data")) for at in results.judged)
    return list(dict.fromkeys(clipped(re.split(r"[/\\]", path.rstrip("/\\"))[-1]) for path in paths))


def title(answer: Answer) -> str:
    facts, names = answer.results.facts, _data_names(answer.results)
    data = words.some(names)
    if facts.question:
        names_the_data = all(name.casefold() in facts.question.casefold() for name in names)
        return facts.question if names_the_data else f"{facts.question} ({data})"
    told_by_names = (*DATA_KEYS, OTHER_DATA) if len(names) > 1 else ("data", OTHER_DATA)
    conditions = [key for key in facts.conditions if key not in told_by_names]
    where = f"on {data}, for each {_nouns(conditions)}" if conditions else f"on {data}"
    keys = facts.compare or facts.tuned
    if not keys:
        return f"How well does the network learn {where}?"
    verb = "is" if len(keys) == 1 else "are"
    quality = "fastest" if answer.metric.measure is Measure.TIME else "best"
    return f"Which {_nouns(keys)} {verb} {quality} {where}?"


def scope(answer: Answer) -> str:
    """What the answer rests on."""
    judged = answer.results.judged
    seeds = extent([len(runs) for runs in judged.values()], digits=6)
    noun = "seed" if seeds == "1" else "seeds"
    return f"{counted(len(judged), 'configuration')}, {seeds} {noun}. Scores are the {words.measure(answer)}."


def is_grid(contest: Contest) -> bool:
    """Whether it is better told key by key than contender by contender."""
    return len(contest.effects) > 1 and len(contest.rivals) > words.MOST_NAMED


def _names(group: list[Standing], answer: Answer) -> str:
    is_alone = len(group) == 1
    return words.some([words.name_of(answer.results, own.config, with_tuned=is_alone) for own in group])


def _verb(group: list[Standing], singular: str, plural: str) -> str:
    return singular if len(group) == 1 else plural


def _behind(group: list[Standing], answer: Answer) -> str:
    """One rival's gap with its interval, or the range of several gaps."""
    comparisons = [own.comparison for own in group if own.comparison]
    if len(comparisons) == 1:
        return words.gap(comparisons[0], words.unit(answer))
    return extent([own.behind for own in comparisons]) + words.unit(answer)


def _sentence(clauses: list[str]) -> list[str]:
    return [f"{'; '.join(clauses)}."] if clauses else []


def _lead(contest: Contest) -> str:
    if contest.standings[0].verdict is Verdict.BEST:
        return "is best"
    return "beats all that ran" if all(rival.verdict is Verdict.WORSE for rival in contest.rivals) else "leads"


def _alone(leader: Standing, answer: Answer) -> list[str]:
    other = standings.companion(answer)
    value = number(standings.beside(leader, other))
    return [f"Its {other.words} is {value}."] if value and other is not answer.metric else []


def _top(contest: Contest, groups: Outline, answer: Answer) -> str:
    leader = contest.standings[0]
    name = _names([leader], answer)
    if groups.alike and not is_grid(contest):
        together = [leader, *groups.alike]
        in_doubt = has_finding(contest, Kind.NOT_LEARNED, Kind.NOT_SHOWN_TO_LEARN) or not words.guessing(leader)
        claim = "are alike" if in_doubt else "learn, and are alike"
        scores = extent([own.score for own in together], digits=3) + words.unit(answer)
        return (
            f"{_names(together, answer)} {claim}, with a {answer.metric.words} of {scores}{words.guessing(leader)}: "
            f"{name} leads by less than {number(contest.margin)}{words.unit(answer)}, which is too little to matter."
        )
    return f"{name} {_lead(contest)}, with a {words.score_of(leader, answer)}."


def _rivals(groups: Outline, answer: Answer) -> list[str]:
    clauses = []
    if undecided := groups.undecided:
        clause = f"{_names(undecided, answer)} {_verb(undecided, 'is', 'are')} behind by {_behind(undecided, answer)}"
        clause += ", which could be luck"
        comparison = undecided[0].comparison
        if len(undecided) == 1 and comparison and comparison.remedy:
            clause += f" and {words.remedy(comparison.remedy, short=True)} to settle"
        clauses.append(clause)
    if worse := groups.worse:
        clauses.append(f"{_names(worse, answer)} {_verb(worse, 'is', 'are')} worse by {_behind(worse, answer)}")
    return clauses


def _failures(contest: Contest, groups: Outline, answer: Answer) -> list[str]:
    clauses = []
    for failed, what in (
        (groups.at_chance, _verb(groups.at_chance, "does no better than chance", "do no better than chance")),
        (groups.diverged, "diverged"),
    ):
        if failed:
            clauses.append(f"{_names(failed, answer)} {what}{words.why_failed(contest, failed, answer.results)}")
    if groups.unscored:
        clauses.append(f"{_names(groups.unscored, answer)} {_verb(groups.unscored, 'has', 'have')} no score")
    return clauses


def _worst_value(effect: KeyEffect, answer: Answer) -> str:
    worst = [best for best, verdict in zip(effect.bests, effect.verdicts, strict=True) if verdict is Verdict.WORSE][-1]
    value = f"{effect.key}={show(answer.results.value(worst.config, effect.key))}"
    if worst.scored and worst.scored.mostly_diverged:
        return f"{value} diverges"
    return f"{value} is worse by {_behind([worst], answer)}"


def _keys(contest: Contest, answer: Answer) -> str:
    mattering = [effect for effect in contest.effects if Verdict.WORSE in effect.verdicts]
    idle = [effect.key for effect in contest.effects if set(effect.verdicts) == {Verdict.SAME}]
    unsure = [effect for effect in contest.effects if effect not in mattering and effect.key not in idle]
    clauses = []
    if mattering:
        clauses.append(joined(_worst_value(effect, answer) for effect in mattering[: words.MOST_NAMED]))
    if idle:
        clauses.append(f"the choice of {words.some(idle)} costs less than {number(contest.margin)}{words.unit(answer)}")
    if unsure:
        clauses.append(f"the choice of {words.some([effect.key for effect in unsure])} is undecided")
    return f"With the other keys at their best, {'; '.join(clauses)}."


def _seeds_to_settle(undecided: list[Standing]) -> str:
    """A clause on the number of seeds that would do for half of those that seeds can settle."""
    remedies = [own.comparison.remedy for own in undecided if own.comparison]
    needs = [remedy.seeds for remedy in remedies if remedy and remedy.seeds]
    if not needs:
        return ""
    seeds = median_low(needs)
    return f" ({seeds} seeds would probably settle {sum(need <= seeds for need in needs):,})"


def _counts(contest: Contest, groups: Outline, results: Results) -> str:
    settle = _seeds_to_settle(groups.undecided)
    kinds = (
        (groups.alike, "does as well", "do as well"),
        (groups.undecided, f"is undecided{settle}", f"are undecided{settle}"),
        (groups.worse, "is worse", "are worse"),
        (groups.at_chance, "does no better than chance", "do no better than chance"),
        (groups.diverged, "diverged", "diverged"),
        (groups.unscored, "has no score", "have no score"),
    )
    parts = [f"{len(group):,} {_verb(group, singular, plural)}" for group, singular, plural in kinds if group]
    cause = words.why_failed(contest, [*groups.at_chance, *groups.diverged], results, named=True)
    return f"Of the other configurations, {joined(parts)}{cause}."


def of_contest(contest: Contest, answer: Answer) -> list[str]:
    leader, results = contest.leader, answer.results
    if leader is None or leader.scored is None:
        diverged = [own for own in contest.standings if own.scored]
        cause = words.why_failed(contest, diverged, results)
        why = [f"At least half of the runs of each diverged{cause}."] if diverged else []
        return [words.headline(contest, answer), *why]
    groups = outline(contest)
    if has_finding(contest, Kind.NOT_LEARNED):
        cause, failures = words.why_failed(contest, [leader], results), _failures(contest, groups, answer)
        return [f"Nothing has learned{cause}.", words.headline(contest, answer), *_sentence(failures)]
    if not contest.rivals:
        failures = _failures(contest, groups, answer)
        return [words.headline(contest, answer), *_alone(leader, answer), *_sentence(failures)]
    if len(leader.scored.runs) == 1:
        return [words.headline(contest, answer), *_sentence(_failures(contest, groups, answer))]
    if is_grid(contest):
        return [_top(contest, groups, answer), _keys(contest, answer), _counts(contest, groups, results)]
    rivals, failures = _rivals(groups, answer), _failures(contest, groups, answer)
    return [_top(contest, groups, answer), *_sentence(rivals), *_sentence(failures)]


def _outcome(contest: Contest, answer: Answer) -> tuple[str, float | None]:
    """A contest in a few words, and the size that follows them, so that like outcomes can be told together."""
    leader = contest.leader
    if leader is None:
        return "nothing trained soundly", None
    if has_finding(contest, Kind.NOT_LEARNED):
        return "nothing has learned", None
    if not contest.rivals:
        return f"the {answer.metric.words} is", leader.score
    groups, name = outline(contest), words.name_of(answer.results, leader.config)
    sound = [*groups.undecided, *groups.alike, *groups.worse, *groups.at_chance]
    if not sound:
        return f"only {name} did not diverge", None
    nearest = sound[0].comparison
    assert nearest
    if groups.undecided:
        return f"no winner is shown, though {name} leads by", nearest.behind
    if groups.alike:
        alike = sorted([leader, *groups.alike], key=lambda own: own.config)
        names = words.some([words.name_of(answer.results, own.config) for own in alike])
        return f"{names} are alike, within", contest.margin
    return f"{name} {_lead(contest)}, with a lead in {answer.metric.words} of", nearest.behind


def _first_failure(answer: Answer) -> list[str]:
    for contest in answer.contests:
        groups = outline(contest)
        if groups.at_chance or groups.diverged:
            return [f"With {label_of(contest.condition)}, {'; '.join(_failures(contest, groups, answer))}."]
    return []


def _across_conditions(answer: Answer) -> list[str]:
    """Conditions with the same outcome share a sentence, the commonest first."""
    by_outcome: dict[str, list[tuple[Contest, float | None]]] = {}
    for contest in answer.contests:
        outcome, size = _outcome(contest, answer)
        by_outcome.setdefault(outcome, []).append((contest, size))
    told = sorted(by_outcome.items(), key=lambda item: -len(item[1]))
    sentences = []
    for outcome, found in told:
        conditions = words.some([words.held_together(label_of(contest.condition)) for contest, _ in found])
        sizes = [size for _, size in found if size is not None]
        if not sizes:
            sentences.append(f"With {conditions}, {outcome}.")
        elif 1 < len(set(sizes)) == len(sizes) <= words.MOST_NAMED + 1:
            each = joined(number(size, 3) for size in sizes)
            sentences.append(f"With {conditions}, {outcome} {each}{words.unit(answer)}, in that order.")
        else:
            sentences.append(f"With {conditions}, {outcome} {extent(sizes, 3)}{words.unit(answer)}.")
    if len(sentences) <= MOST_SENTENCES:
        return [*sentences, *_first_failure(answer)][:MOST_SENTENCES]
    untold = sum(len(found) for _, found in told[MOST_SENTENCES - 1 :])
    return [*sentences[: MOST_SENTENCES - 1], f"The other {untold:,} conditions end differently."]


def sentences(answer: Answer) -> list[str]:
    if len(answer.contests) == 1:
        return of_contest(answer.contests[0], answer)
    return _across_conditions(answer)


def by_condition(answer: Answer, most: int) -> list[tuple[str, str]]:
    """Each condition's name and answer, if there are several."""
    if len(answer.contests) == 1:
        return []
    return [(label_of(own.condition), " ".join(of_contest(own, answer))) for own in answer.contests[:most]]
