"""The manual's code and commands, run as a reader would, a page at a time in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest
from conftest import ROOT, finish, start

import zerodl
from zerodl.lab.config.options import ALL_KEYS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|yaml|sh|bash)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_line(line, cli, check_only):
    program, *words = shlex.split(line, comments=True)
    if program == "zerodl" and check_only:
        for word in words:
            if re.match(r"(test_)?data=.*\.", word):
                Path(word.partition("=")[2]).touch()
        if words[0] == "fit":
            Path(words[1]).touch()
        assert "seeds:" in cli(*words, "--cfg", "job")
    elif "--config-dir" in words:  # It imports the reader's modules, so it gets a process of its own.
        finish(start(*words[1:], cwd="."))
    elif program == "zerodl":
        cli(*words)
    else:
        finish(start(module=words[0].removesuffix(".py"), cwd="."))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_page_runs(page, cli, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for language, code in blocks(page):
        if named := re.match(r"# (\S+\.(py|yaml))\n", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code[named.end() :])
        elif language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                run_line(line, cli, check_only=language == "bash")
    if page.name == "extending.md":
        assert Path("results/signs/figures/final.pdf").exists()
        rows = zerodl.data.digits(500, seed=7)  # The saved model has the reader's activation, but none of their code.
        assert zerodl.load_model("results/swish/model.npz").network.accuracy(rows.x, rows.labels) > 0.98


def test_the_manual_names_every_key_and_public_name():
    keys, library = ((ROOT / "docs" / name).read_text("utf-8") for name in ("configuration.md", "library.md"))
    assert [key for key in ALL_KEYS if f"`{key}" not in keys] == []
    assert [name for name in zerodl.__all__ if f"`{name}" not in library] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
