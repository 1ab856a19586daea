import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import zerodl

ROOT = Path(__file__).parent.parent


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            zerodl.Backend("gpu").engine()
        except zerodl.InputError as error:
            pytest.skip(str(error).split(";")[0])


def public_data(name):
    folder = Path(os.environ.get("ZERODL_DATA", "")).resolve() / name
    if "ZERODL_DATA" not in os.environ or not folder.is_dir():
        pytest.skip(f"$ZERODL_DATA has no {name} folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def absolute_data_folder():
    """Tests change the working folder."""
    if "ZERODL_DATA" in os.environ:
        os.environ["ZERODL_DATA"] = str(Path(os.environ["ZERODL_DATA"]).resolve())


@pytest.fixture
def mnist():
    return public_data("mnist")


@pytest.fixture
def samples():
    return public_data("samples")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a zerodl command in this process, in an empty folder. Gives its status and all that it printed."""
    from importlib import import_module

    from zerodl.lab.commands.guard import guarded

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command, *arguments, status=0):
        code = guarded(import_module(f"zerodl.lab.commands.{command}").main, list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture
def dead_address():
    """A loopback port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small sweep's time, and has its own tests."""
    monkeypatch.setattr("zerodl.lab.reporting.page.write", lambda *arguments: None)


def environment(**extra):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])} | extra


STARTED = []


def _as_from_a_terminal():
    """A shell ignores SIGINT in what it runs in the background, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(*arguments, cwd, module="experiments.run", **extra):
    """A real process, in a process group of its own."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    if os.name == "posix":
        options |= {"start_new_session": True, "preexec_fn": _as_from_a_terminal}
    STARTED.append(subprocess.Popen(command, cwd=cwd, env=environment(**extra), **options))
    return STARTED[-1]


@pytest.fixture(autouse=True)
def no_process_is_left():
    """However a test ends, so do the processes that it started, and theirs."""
    yield
    while STARTED:
        process = STARTED.pop()
        if process.returncode is None:  # It has not been waited for, so its id is still its own.
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            process.wait()
        process.stdout.close()


def finish(process, status=0):
    printed = process.communicate(timeout=240)[0]
    assert process.returncode == status, printed
    return printed
