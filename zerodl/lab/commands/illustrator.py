"""A second process, which imports the drawing libraries while a sweep starts, and draws its page at the end.

Importing them takes longer than most small sweeps train, and holds the GIL, so a thread would gain nothing.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from zerodl.checks.collecting import OBJECTS_BETWEEN_COLLECTIONS
from zerodl.lab.commands.plotting import import_seaborn_quickly

if TYPE_CHECKING:
    from zerodl.lab.answers.answer import Answer
    from zerodl.lab.config.options import Options


def _started() -> subprocess.Popen[bytes]:
    """It finds modules where this process does. In a session of its own, it leaves Ctrl-C to this one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


class Illustrator:
    """Pages are drawn in this process, but for the one that follows `prepare`."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def prepare(self, options: Options) -> None:
        import joblib  # Here, since the other process does without it.

        has_second_core = options.workers != 1 and joblib.cpu_count() > 1
        if has_second_core and not (options.timing or options.dry_run or "seaborn" in sys.modules):
            self._process = _started()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    @contextmanager
    def drawing(self, answer: Answer, folder: Path, formats: Sequence[str]) -> Iterator[None]:
        """The page is whole when the block ends. If the other process fails, this one tries, and can tell why."""
        try:
            if self._process and self._process.stdin:
                with suppress(OSError):
                    pickle.dump(pickle.dumps((answer, folder, formats)), self._process.stdin)
                    self._process.stdin.flush()
            yield
            is_drawn = self._process is not None and self._process.wait() == 0
        finally:
            self.close()
        if not is_drawn:
            import_seaborn_quickly()
            import_module("zerodl.lab.reporting.page").write(answer, folder, formats)


def _listen(orders: SimpleQueue[bytes]) -> None:
    """The pipe closes when the sweep's process ends, however it does, and this one follows it."""
    try:
        orders.put(pickle.load(sys.stdin.buffer))
        sys.stdin.buffer.read()
    finally:
        os._exit(1)


def _serve() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    import_seaborn_quickly()
    from zerodl.lab.reporting import page

    page.compile_templates()
    page.write(*pickle.loads(orders.get()))
    os._exit(0)


if __name__ == "__main__":
    _serve()
