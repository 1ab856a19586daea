"""A table as LaTeX or Markdown, in which users' text stays text."""

from __future__ import annotations

import re

from zerodl.checks.text import one_line
from zerodl.lab.reporting.standings import Table

MOST_ON_A_PAGE = 40  # Rows. A longer tabular would run off the page.
TEX_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # After a row's \\, a bracket or a star would be its argument.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.")


def _tex_text(text: str) -> str:
    escaped = one_line(text).translate(str.maketrans(TEX_ESCAPES))
    escaped = re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)


def _tex_row(cells: list[str]) -> str:
    return " & ".join(map(_tex_text, cells)) + r" \\"


def tex(table: Table, caption: str) -> str:
    """For `\\input`. The caption is a comment, since a paper has its own."""
    head = [r"\toprule", _tex_row(table.header), r"\midrule"]
    environment, packages = "tabular", "booktabs"
    if len(table.rows) > MOST_ON_A_PAGE:
        environment, packages = "longtable", "booktabs,longtable"
        head.append(r"\endhead")
    lines = [
        f"% {one_line(caption)}",
        rf"% Needs \usepackage{{{packages}}}",
        rf"\begin{{{environment}}}{{{'l' * len(table.header)}}}",
        *head,
        *map(_tex_row, table.rows),
        r"\bottomrule",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return MARKDOWN_SIGNS.sub(r"\\\g<0>", one_line(text))


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(map(_markdown_text, cells))} |"


def markdown(table: Table, caption: str) -> str:
    rule = _markdown_row(["---"] * len(table.header))
    lines = [_markdown_text(caption), "", _markdown_row(table.header), rule, *map(_markdown_row, table.rows)]
    return "\n".join(lines) + "\n"


WRITERS = {"tex": tex, "md": markdown}
