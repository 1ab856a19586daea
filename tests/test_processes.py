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


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, in a folder that the sweep does not share."""
    distributed = pytest.importorskip("distributed")
    elsewhere = tmp_path_factory.mktemp("workers")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    card = elsewhere / "scheduler.json"
    processes = [start("scheduler", "--port", 0, "--scheduler-file", card, *local, module="dask", cwd=elsewhere)]
    try:
        # Nothing connects until the scheduler has chosen its port and is up.
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("\n}"))
        address = json.loads(card.read_text())["address"]
        worker = ["worker", address, "--nthreads", 1, "--no-nanny", *local]
        processes += [
            start(*worker, "--local-directory", elsewhere / name, module="dask", cwd=elsewhere) for name in "ab"
        ]
        client = distributed.Client(address, timeout=60, set_as_default=False)
        client.wait_for_workers(2, timeout=60)
        yield address, processes, client
        with suppress(TimeoutError):  # Only tidying up: the processes are killed next.
            client.close(timeout=5)
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(tmp_path, cluster, unbroken):
    address, processes, _ = cluster
    sweep = start(*LONG, f"cluster={address}", cwd=tmp_path)
    wait_until(lambda: stored(tmp_path) >= 8)
    processes[1].kill()
    assert stored(tmp_path) < 48
    finish(sweep)
    assert curves(tmp_path) == unbroken


def test_a_cluster_gets_users_code_and_its_workers_are_checked(tmp_path, cluster):
    address, _, client = cluster
    assert "8 to train" in finish(start(*own_initializer(tmp_path), f"cluster={address}", cwd=tmp_path))
    edit = "import zerodl.lab.execution.provenance as p; p.engine_fingerprint = lambda: 'zerodl 0.0.1'"
    client.run(exec, edit, {}, workers=list(client.nthreads())[:1])
    assert "has zerodl 0.0.1, but this machine has" in finish(start(f"cluster={address}", cwd=tmp_path), status=2)


PRETEND = """
from dataclasses import replace
from zerodl.lab.execution import cluster, job
from zerodl import Backend, InputError

def backend(device):
    if device == "gpu" and not has_gpu:
        raise InputError("no card here")
    return Backend()

def work(given, splits):
    assert has_gpu or not given.task.on_gpu
    return job.work(replace(given, task=replace(given.task, backend=Backend())), splits)

cluster.Backend, cluster.work = backend, work
"""


def test_gpu_stacks_go_only_to_workers_that_have_a_card(tmp_path, cluster):
    """The card is pretended, so this tests the routing alone."""
    address, _, client = cluster
    sweep = ["device=cpu,gpu", "hidden=range(4,12)", "steps=50", "seeds=2", "name=a", f"cluster={address}"]
    client.run(exec, "has_gpu = False" + PRETEND, {})
    assert "no worker of the cluster has a GPU: no card here" in finish(start(*sweep, cwd=tmp_path), status=2)
    client.run(exec, "has_gpu = True" + PRETEND, {}, workers=list(client.nthreads())[:1])
    finish(start(*sweep, cwd=tmp_path))
    assert list(pd.read_csv(tmp_path / "results/a/runs.csv").status) == ["ok"] * 32


def test_a_lost_scheduler_ends_the_sweep_with_a_clear_error(tmp_path, cluster):
    address, processes, client = cluster
    client.close()
    sweep = start(*LONG, f"cluster={address}", cwd=tmp_path)
    wait_until(lambda: stored(tmp_path) >= 2)
    processes[0].kill()
    assert "was lost" in finish(sweep, status=2)


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path, dead_address):
    pytest.importorskip("distributed")
    printed = finish(start(f"cluster=tcp://{dead_address}", cwd=tmp_path), status=2)
    assert "cannot be reached" in printed and "Traceback" not in printed
