"""What `zerodl.sweep` and `zerodl.load` return."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from zerodl.checks.collecting import seldom_collecting
from zerodl.checks.errors import InputError
from zerodl.checks.text import printable
from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting import model_score, notes, words
from zerodl.lab.results.score import ModelScore
from zerodl.networks.saved import SavedModel, load_model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_CONTESTS, MOST_DETAILS, MOST_INLINE_ROWS = 50, 5, 20


class Result:
    """A sweep's answer, tables, figures and model. Each is made when it is first asked for.

    `judgement` is the structured answer that `answer` puts into words. `folder` is None if nothing was written.
    """

    def __init__(self, judgement: Answer, folder: Path | None = None, model: SavedModel | None = None) -> None:
        self.judgement, self.folder, self._model = judgement, folder, model

    @cached_property
    def answer(self) -> str:
        lines = words.answer_lines(self.judgement, MOST_CONTESTS, MOST_DETAILS) + notes.problems(self.judgement.results)
        lines += filter(None, [notes.model_is_not_the_leader(self.judgement)])
        if model_score.is_the_point(self.judgement.results):
            lines += model_score.sentences(self.score)
        lines += notes.about_the_model(self.judgement)
        return "\n".join(map(printable, lines))

    @property
    def summary(self) -> str:
        """What was understood of the data."""
        return "\n".join(data.summary for data in self.judgement.results.data_sets)

    @property
    def score(self) -> ModelScore | None:
        """The model's own, on rows that it was not trained on."""
        return self.judgement.results.facts.score

    @cached_property
    @seldom_collecting()
    def ranking(self) -> pd.DataFrame:
        from zerodl.lab.reporting import tables

        return tables.ranking(self.judgement)

    @cached_property
    @seldom_collecting()
    def runs(self) -> pd.DataFrame:
        from zerodl.lab.reporting import tables

        return tables.runs(self.judgement.results)

    @cached_property
    @seldom_collecting()
    def curves(self) -> pd.DataFrame:
        from zerodl.lab.reporting import tables

        return tables.curves(self.judgement.results)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """For `runs, curves = result`."""
        return iter((self.runs, self.curves))

    @cached_property
    @seldom_collecting()
    def figures(self) -> dict[str, Figure]:
        """The report's figures, by the names of their files."""
        from zerodl.lab.reporting import page

        with page.themed(self.judgement.results):
            drawings = [drawing for section in page.drawings(self.judgement).values() for drawing in section]
            for drawing in drawings:
                drawing.figure.draw_without_rendering()  # Ticks take their style when they are first drawn.
        return {drawing.name: drawing.figure for drawing in drawings}

    @cached_property
    def model(self) -> SavedModel:
        """One run of the leader, or the average of its runs, with its preprocessing."""
        facts = self.judgement.results.facts
        if self._model:
            return self._model
        if self.folder is None or facts.model is None or facts.model_problem:
            cause = "no run ended soundly" if self.folder or facts.runs else "several folders have a model each"
            raise InputError(f"this result has no model: {facts.model_problem or cause}")
        return load_model(self.folder / "model.npz")

    def __repr__(self) -> str:
        return self.answer

    @seldom_collecting()
    def _repr_html_(self) -> str:
        from zerodl.lab.reporting import page

        return page.inline(self.judgement, MOST_INLINE_ROWS)
