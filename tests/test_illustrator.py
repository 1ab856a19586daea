"""The process that draws a command's page."""

import os
import signal
import time

import joblib
import psutil
import pytest
from conftest import finish, start

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core draws its own pages")
SWEEP = "init=xavier,he", "seeds=3", "epochs=2"
LONG = "epochs=20000", "mode=minibatch"


def illustrator_of(process):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for child in psutil.Process(process.pid).children():
            if "zerodl.lab.commands.illustrator" in child.cmdline():
                return child
        time.sleep(0.01)
    raise AssertionError("none was started")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def figures(folder):
    return {path.name: path.read_bytes() for path in folder.glob("results/*/figures/*")}


def imports_seaborn(*keys, cwd):
    return " seaborn.palettes" in finish(start(*keys, cwd=cwd, PYTHONPROFILEIMPORTTIME="1"))


@pytest.mark.parametrize("metric", ["val_loss", "train_accuracy"])
def test_it_draws_what_one_process_would_and_spares_the_sweep_the_import(tmp_path, metric):
    one, two = tmp_path / "one", tmp_path / "two"
    one.mkdir()
    two.mkdir()
    assert imports_seaborn(*SWEEP, f"metric={metric}", "workers=1", cwd=one)
    assert not imports_seaborn(*SWEEP, f"metric={metric}", cwd=two)
    assert len(figures(one)) > 3 and figures(one) == figures(two)


def test_nothing_runs_beside_a_timed_sweep(tmp_path):
    assert imports_seaborn(*SWEEP, "timing=true", cwd=tmp_path)


def test_the_page_is_drawn_even_if_it_dies(tmp_path):
    process = start(*SWEEP, cwd=tmp_path)
    illustrator_of(process).kill()
    assert "Traceback" not in finish(process)
    assert figures(tmp_path) and list(tmp_path.glob("results/*/report.html"))


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_it_never_outlives_the_sweep(tmp_path, ending):
    process = start(*LONG, cwd=tmp_path)
    child = illustrator_of(process)
    process.stdout.readline()
    process.send_signal(getattr(signal, ending))
    process.communicate(timeout=60)
    deadline = time.monotonic() + 20
    while is_alive(child):
        assert time.monotonic() < deadline
        time.sleep(0.02)
