"""The first screen's words, and the ranking's cells, for made-up scores."""

import re

import numpy as np
import pytest
from test_verdicts import sweep

from zerodl.lab.answers.answer import judge
from zerodl.lab.commands import terminal
from zerodl.lab.reporting import markup, notation, standings, summary
from zerodl.lab.reporting.standings import Table
from zerodl.networks.diagnostics import Diagnosis


def around(means, spread=0.01, seeds=10):
    return np.array(means, float)[:, None] + np.random.default_rng(0).normal(0, spread, (len(means), seeds))


def told(results):
    return summary.sentences(judge(results))


def cells(results):
    answer = judge(results)
    header, rows = standings.ranking_table(answer, standings.places(answer))
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def test_each_kind_of_rival_is_named_with_its_size():
    values = around([1, 1.02, 3, np.inf, 1.5])
    values[4] += np.tile([-1.0, 1.0], 5)
    alike, behind, failed = told(sweep(values, margin=0.1))
    assert alike.startswith("c0 and c1 are alike") and "c0 leads by less than 0.1" in alike
    assert re.match(r"c4 is behind by 0\.5\d? \(.*could be luck.*; c2 is worse by 2 \(", behind)
    assert failed == "c3 diverged."


def test_a_grid_is_told_by_its_keys():
    configs = [{"init": init, "lr": lr, "data": "a/b/my.csv"} for init in "ab" for lr in (0.1, 0.2, 0.3)]
    results = sweep(around([1, 3, 5, 1.01, 3, 5]), configs=configs, compare=["init", "lr"], margin=0.1)
    assert summary.title(judge(results)) == "Which initializer and learning rate are best on my.csv?"
    leader, keys, counts = told(results)
    assert leader.startswith("[a, lr=0.1] leads")
    assert "lr=0.3 is worse by 4" in keys and "the choice of init costs less than 0.1" in keys
    assert counts == "Of the other configurations, 1 does as well and 4 are worse."


def test_an_undecided_grid_says_what_would_settle_it():
    configs = [{"init": init, "lr": lr} for init in "ab" for lr in (0.1, 0.2, 0.3)]
    results = sweep(around([5, 9, 9, 9, 9, 9], spread=1, seeds=2), configs=configs, compare=["init", "lr"])
    assert re.search(r"5 are undecided \(\d+ seeds would probably settle [3-5]\)", told(results)[2])


def test_conditions_that_end_alike_share_a_sentence():
    configs = [{"init": init, "depth": depth} for depth in (1, 2, 3) for init in "ab"]
    values = around([1, 2, 1, 4, 3, 1], spread=1e-5)
    assert told(sweep(values, configs=configs, conditions=["depth"])) == [
        "With depth=1 and depth=2, a is best, with a lead in training loss of 1 and 3, in that order.",
        "With depth=3, b is best, with a lead in training loss of 2.",
    ]


def test_many_different_conditions_still_take_three_sentences():
    configs = [{"init": f"{init}{depth}", "depth": depth} for depth in range(9) for init in "ab"]
    sentences = told(sweep(around([1, 2] * 9), configs=configs, conditions=["depth"]))
    assert len(sentences) == 3 and sentences[2] == "The other 7 conditions end differently."


def test_a_contender_that_diverged_is_never_the_same():
    assert cells(sweep([[1, 1, 1], [np.inf, np.inf, 1]], margin=0.5))["verdict"] == ("leader", "undecided")


@pytest.mark.parametrize(
    ("spread", "other_rate", "is_blamed"), [(1e6, np.inf, True), (0, np.inf, False), (1e6, 2, False)]
)
def test_divergence_is_blamed_only_on_a_start_that_explodes_and_from_which_nothing_learned(
    spread, other_rate, is_blamed
):
    configs = [{"init": "a", "lr": 1}, {"init": "b", "lr": 1}, {"init": "b", "lr": 2}]
    results = sweep(around([1, other_rate, np.inf]), configs=configs, compare=["init", "lr"])
    results.diagnoses[1] = Diagnosis([spread], [spread], [0], [], "all is lost", alarming=True)
    last = told(results)[-1]
    assert "diverged" in last and ("all is lost" in last) == is_blamed


def test_rows_have_ranks_and_reasons():
    values = around([1, 1, 1.1, 9, np.inf])
    values[1] = values[0]
    values[2] += np.tile([-0.2, 0.2], 5)
    found = cells(sweep(values))
    assert found["rank"] == ("1", "1", "3", "4", "")
    assert found["verdict"][2] == "undecided" and re.fullmatch(r".*seeds' luck; needs about \d+ seeds", found["why"][2])
    assert found["why"][3:] == ("behind in 10 of 10 seeds", "diverged in 10 of 10 seeds")
    assert found["train_loss"][4] == "diverged" and not found["behind"][4]


@pytest.mark.parametrize("means", [[8.965e-05, 0.0001149, 1.1], [3e-12, 0.5, 2e4], [1, 5e11, 7e13]])
def test_a_column_has_one_notation(means):
    configs = [{"lr": mean} for mean in means]
    found = cells(sweep(np.outer(means, [0.99, 1, 1.01]), configs=configs, compare=["lr"]))
    for name in ("lr", "train_loss", "behind", "interval"):
        assert len({"e" in cell for cell in found[name] if cell}) == 1, found[name]
    assert [float(cell.replace(",", "")) for cell in found["train_loss"]] == pytest.approx(means, rel=1e-3)


def test_numbers_keep_their_value():
    assert [notation.number(value) for value in (8.965e-05, 0.99996, -0.0, 12345.6, 1e-9, np.nan)] == [
        *("0.00008965", "1", "0", "12,346", "1e-09", "")
    ]
    close = [0.123456789012, 0.123459999999]
    assert len(set(standings.key_cells("lr", close))) == 2


def test_a_narrow_terminal_drops_columns_and_breaks_no_number(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "LOG_WIDTH", 50)
    terminal.summarize(judge(sweep(np.outer([8.965e-05, 1.149e-04], [0.99, 1, 1.01]))))
    printed = capsys.readouterr().out
    assert re.search(r"c1 +worse +0\.0001149 ", printed) and "runs" not in printed


HOSTILE = ["[16,16]", r"\input{x} 50% $a_b^c$ & #1 ~ --", "a|b <img src=x> *c* `d` [e](http://f.g) &amp;\nnext"]


def test_markdown_shows_the_cells_as_they_are():
    from markdown_it import MarkdownIt  # rich needs it.

    text = markup.markdown(Table(["val_loss_"], [[cell] for cell in HOSTILE]), "<b>")
    inlines = [token.children for token in MarkdownIt().enable("table").parse(text) if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    shown = ["".join(child.content for child in children) for children in inlines]
    assert shown == ["<b>", "val_loss_", *(cell.replace("\n", " ") for cell in HOSTILE)]


def test_latex_has_no_command_of_the_users():
    lines = markup.tex(Table(["a"], [[cell] for cell in HOSTILE]), "one\ntwo").splitlines()
    assert lines[0] == "% one two"
    assert lines[6:8] == [
        r"{[}16,16{]} \\",
        r"\textbackslash{}input\{x\} 50\% \$a\_b\textasciicircum{}c\$ \& \#1 \textasciitilde{} -{}- \\",
    ]
    assert r"\begin{longtable}" in markup.tex(Table(["a"], [["1"]] * 60), "")
