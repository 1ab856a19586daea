"""Interruptions, crashes and clusters, with real processes."""

import json
import os
import random
import signal
import sqlite3
import sys
import time
from contextlib import closing, suppress

import pandas as pd
import psutil
import pytest
from conftest import finish, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and process groups")
LONG = ["hidden=range(100,124)", "epochs=6", "seeds=2", "name=a"]  # 48 jobs of some 50 ms.


def stored(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder}/results/runs.sqlite?mode=rw", uri=True)) as db,
    ):
        return db.execute("SELECT count(*) FROM runs").fetchone()[0]
    return 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def curves(folder, name="a"):
    return (folder / "results" / name / "curves.csv").read_text()


def alive(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    finish(start(*LONG, cwd=(folder := tmp_path_factory.mktemp("unbroken"))))
    return curves(folder)


def test_a_sweep_killed_at_random_moments_resumes_to_the_unbroken_result(tmp_path, unbroken):
    rng = random.Random(0)
    for goal in (1, 12, 30, 48):  # The last kill comes while the folder is being written.
        process = start(*LONG, "workers=1", cwd=tmp_path)
        wait_until(lambda goal=goal: stored(tmp_path) >= goal)
        time.sleep(rng.uniform(0, 1 if goal == 48 else 0.1))
        process.kill()
        process.communicate()
    assert "48 reused, 0 to train" in finish(start(*LONG, cwd=tmp_path))
    assert curves(tmp_path) == unbroken


@pytest.mark.parametrize(
    ("compile", "sent"), [("true", signal.SIGINT), ("false", signal.SIGINT), ("false", signal.SIGKILL)]
)
def test_stopping_inside_a_long_epoch_leaves_no_process(tmp_path, compile, sent):
    process = start("hidden=[900,900]", "epochs=5000", "seeds=4", "workers=2", f"compile={compile}", cwd=tmp_path)
    driver = psutil.Process(process.pid)
    wait_until(lambda: sum(p.cpu_times().user for p in [driver, *driver.children()]) > 6)
    children = driver.children(recursive=True)
    (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)
    process.wait(timeout=20)  # Training would take hours.
    wait_until(lambda: not alive(children), 20)
    printed = finish(process, 130 if sent == signal.SIGINT else -sent)
    assert sent == signal.SIGKILL or (
        printed.endswith("repeat the command to resume.\n") and "Traceback" not in printed
    )


def test_two_sweeps_at_once_on_one_name_both_finish_whole(tmp_path):
    for process in [start(f"lr={lr}", "epochs=2", "seeds=40", "name=a", cwd=tmp_path) for lr in (0.01, 0.02)]:
        finish(process)
    assert stored(tmp_path) == 80 and curves(tmp_path) != curves(tmp_path, "a.1")
    assert all(
        curves(tmp_path, name).count("\n") == 81 and (tmp_path / "results" / name / "report.html").exists()
        for name in ("a", "a.1")
    )


FLAKY = """
import os

def flaky(fan_in, fan_out, rng):
    seed = rng.bit_generator.seed_seq.entropy[1]
    if os.path.exists("broken") and seed == 1:
        raise RuntimeError("=no luck")
    if os.path.exists("broken") and seed == 2:
        os._exit(1)
    return rng.normal(size=(fan_in, fan_out)) / 4
"""


def own_initializer(folder):
    (folder / "mine/init").mkdir(parents=True)
    (folder / "mine/init/flaky.yaml").write_text("_target_: pieces.flaky")
    (folder / "mine/pieces.py").write_text(FLAKY)
    return ["--config-dir", "mine", "init=he,flaky", "seeds=4", "epochs=1", "name=a"]


def test_failures_stay_local_and_are_tried_again(tmp_path):
    sweep = own_initializer(tmp_path)
    (tmp_path / "broken").touch()
    printed = finish(start(*sweep, cwd=tmp_path), status=1)
    runs = pd.read_csv(tmp_path / "results/a/runs.csv")
    assert list(runs.status) == ["ok"] * 5 + ["failed", "failed", "ok"]
    assert runs.error[5] == "RuntimeError: =no luck" and "process died" in runs.error[6]
    assert "1 run failed: RuntimeError: =no luck" in printed and "Traceback" not in printed
    (tmp_path / "broken").unlink()
    assert "6 reused, 2 to train" in finish(start(*sweep, cwd=tmp_path))
    (tmp_path / "mine/pieces.py").write_text(FLAKY.replace("/ 4", "/ 10"))
    assert "4 already stored, 4 to train" in finish(start(*sweep, "dry_run=true", cwd=tmp_path))


class Cluster:
    """A scheduler and its workers on loopback, in a folder that the sweep does not share."""

    LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def __init__(self, folder):
        self.folder, card = folder, folder / "scheduler.json"
        self.processes = [
            start("scheduler", "--port", 0, "--scheduler-file", card, *self.LOCAL, module="dask", cwd=folder)
        ]
        # Nothing connects until the scheduler has chosen its port and is up.
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("\n}"))
        self.address = json.loads(card.read_text())["address"]

    def add_worker(self, preload=""):
        """It runs this code first."""
        own = self.folder / str(len(self.processes))
        own.mkdir()
        (own / "first.py").write_text(preload)
        options = "--nthreads", 1, "--no-nanny", "--local-directory", own, "--preload", own / "first.py"
        self.processes.append(start("worker", self.address, *options, *self.LOCAL, module="dask", cwd=own))
        return self.processes[-1]


@pytest.fixture
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    return Cluster(tmp_path_factory.mktemp("workers"))


def said(process, words):
    """Read what it prints, up to these words."""
    assert any(words in line for line in process.stdout)


def test_a_cluster_gives_the_local_result_although_its_only_worker_is_replaced(tmp_path, cluster, unbroken):
    sweep = start(*LONG, f"cluster={cluster.address}", cwd=tmp_path)
    said(sweep, "Waiting for a Dask worker to join")
    worker = cluster.add_worker()
    wait_until(lambda: stored(tmp_path) >= 4)
    worker.kill()
    said(sweep, "Waiting for a Dask worker to join")
    assert stored(tmp_path) < 48
    worker, _ = cluster.add_worker(), cluster.add_worker()
    wait_until(lambda before=stored(tmp_path): stored(tmp_path) >= before + 4)  # noqa: B008
    worker.kill()
    finish(sweep)
    assert curves(tmp_path) == unbroken


def test_a_cluster_gets_users_code_and_its_workers_are_checked(tmp_path, cluster):
    worker = cluster.add_worker()
    assert "8 to train" in finish(start(*own_initializer(tmp_path), f"cluster={cluster.address}", cwd=tmp_path))
    worker.kill()
    cluster.add_worker(
        "import types, zerodl.lab.execution.roster as roster\n"
        "roster.sys = types.SimpleNamespace(version_info=types.SimpleNamespace(major=3, minor=99))"
    )
    assert "Python 3.99, but this machine has" in finish(start(f"cluster={cluster.address}", cwd=tmp_path), status=2)


PRETEND = """
from dataclasses import replace
from zerodl.lab.execution import cards, cluster, job, roster
from zerodl import Backend, InputError

def backend(device):
    if device == "gpu" and not has_gpu:
        raise InputError("no card here")
    return Backend()

def work(given, splits):
    assert has_gpu or not given.task.on_gpu
    open("first card", "w").write(str(cards.CARDS.first))
    return job.work(replace(given, task=replace(given.task, backend=Backend())), splits)

roster.Backend, cluster.work = backend, work
"""


def test_gpu_stacks_go_only_to_workers_that_have_a_card_even_new_ones(tmp_path, cluster, unbroken):
    """The card is pretended, so this tests the routing alone."""
    keys = [*LONG, "device=gpu", f"cluster={cluster.address}"]
    cluster.add_worker("has_gpu = False" + PRETEND)
    assert "no worker of the cluster has a GPU: no card here" in finish(start(*keys, cwd=tmp_path), status=2)
    worker = cluster.add_worker("has_gpu = True" + PRETEND)
    said(worker, "Registered to")
    sweep = start(*keys, cwd=tmp_path)
    wait_until(lambda: stored(tmp_path) >= 2)
    worker.kill()
    said(sweep, "Waiting for a Dask worker with a GPU")
    cluster.add_worker("has_gpu = True" + PRETEND)
    finish(sweep)
    assert curves(tmp_path) == unbroken
    assert (cluster.folder / "2" / "first card").read_text() == (cluster.folder / "3" / "first card").read_text()


def test_a_lost_scheduler_ends_the_sweep_with_a_clear_error(tmp_path, cluster):
    cluster.add_worker()
    sweep = start(*LONG, f"cluster={cluster.address}", cwd=tmp_path)
    wait_until(lambda: stored(tmp_path) >= 2)
    cluster.processes[0].kill()
    printed = finish(sweep, status=2)
    assert "was lost" in printed and "Traceback" not in printed


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path, dead_address):
    pytest.importorskip("distributed")
    printed = finish(start(f"cluster=tcp://{dead_address}", cwd=tmp_path), status=2)
    assert "cannot be reached" in printed and "Traceback" not in printed
