"""One run on several cores."""

import itertools
import threading

import numpy as np
import pytest
from parity import PIECES, new_problem, problem
from sliding_cases import SLIDING, random_problem

from zerodl import Stack
from zerodl.backends.cores import Cores
from zerodl.backends.cpu import chunks, crew, division, engine

CASES = {
    "sparse": problem([300, 150, 10], 50, density=0.2, runs=1),
    "dense, long sums": problem([600, 70, 40, 3], 100, density=1, activation="tanh"),
    "online": problem([300, 130, 40, 10], 1, density=0.2, runs=1),
    "few rows": problem([100, 200, 10], 7, optimizer="adam", dropout=0.1, batch_norm=True, runs=1),
    "stack": PIECES["tanh nesterov"],
    "own layers": new_problem("residual", (40, 64, 64, 3), batch=60),
    **SLIDING,
    **{f"convolutions {seed}": random_problem(seed) for seed in range(6)},
}


@pytest.fixture
def helpers(monkeypatch):
    """Even small steps are shared, however busy the machine is. Lists each replay's number of helpers."""
    for module, name in ((engine, "THREAD_WORK"), (division, "TASK_COST"), (chunks, "SLICED_WORK")):
        monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(engine, "_plan", engine._plan.__wrapped__)
    monkeypatch.setattr(engine, "SPELL_WORK", 1 << 23)
    monkeypatch.setattr(crew.Race, "wants_helpers", True)
    counts = []

    def with_helpers(replay, feed, count, tasks, real=crew.with_helpers):
        counts.append(count)
        real(replay, feed, count, tasks)

    monkeypatch.setattr(crew, "with_helpers", with_helpers)
    return counts


def trained(case, cores):
    stack = Stack(*case, cores=cores)
    stack.plan(12)
    return {"train": stack.train(12), "evaluate": stack.evaluate(case[2]), **stack.weights()}


@pytest.mark.parametrize("name", CASES)
def test_the_bits_do_not_depend_on_the_cores(name, helpers):
    alone = trained(CASES[name], Cores(1))
    assert not helpers
    for cores in (2, 3):
        np.testing.assert_equal(trained(CASES[name], Cores(cores)), alone)
    assert set(helpers) == {1, 2}


def test_a_stack_takes_the_cores_that_others_leave(helpers):
    cores = Cores(4)
    stack, threads = Stack(*CASES["sparse"], cores=cores), threading.active_count()
    with cores.in_use():
        stack.train(1)
        with cores.in_use():
            stack.train(1)
            with cores.in_use():
                stack.train(1)
    assert helpers == [3, 1] and threading.active_count() == threads


def test_the_bits_are_the_same_when_spells_take_turns(helpers, monkeypatch):
    turns = itertools.cycle([True, False])
    monkeypatch.setattr(crew.Race, "wants_helpers", property(lambda _: next(turns)))
    np.testing.assert_equal(trained(CASES["sparse"], Cores(2)), trained(CASES["sparse"], Cores(1)))
    assert helpers


def raced(paces_with_helpers):
    """The time for a step at each of these paces, where one alone takes 1."""
    race, total = crew.Race(), 0
    for pace in paces_with_helpers:
        helped = race.wants_helpers
        seconds = pace if helped else 1
        race.note(helped, seconds, 1)
        total += seconds
    return total


@pytest.mark.parametrize(
    ("paces", "allowance"),
    [
        ([0.55] * 200, 1.02),
        ([1.7] * 200, 1.02),
        ([20] * 2000, 1.03),
        ([0.55] * 500 + [3] * 500, 1.02),
        ([1.7] * 500 + [0.55] * 2000, 1.15),
        (([0.55] * 199 + [1.2]) * 10, 1.04),
    ],
    ids=["idle", "distant cores", "busy", "becomes busy", "becomes idle", "hiccups"],
)
def test_helpers_are_used_about_when_they_pay(paces, allowance):
    assert raced(paces) <= allowance * np.minimum(paces, 1).sum()


@pytest.mark.parametrize(("keys", "shares"), [("workers=2", True), ("workers=1", False), ("timing=true", False)])
def test_a_sweep_shares_a_lone_run_among_its_workers(cli, no_figures, helpers, keys, shares):
    cli("run", "hidden=64", "mode=minibatch", "steps=3", "seeds=1", keys)
    assert bool(helpers) == shares
