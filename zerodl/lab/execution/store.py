"""Finished runs, in one SQLite file under `out`. Only the driver writes it; failed runs never enter."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zerodl import History
from zerodl.checks.errors import InputError
from zerodl.lab.execution.job import Outcome
from zerodl.training.epochs import HELD_OUT, METRICS
from zerodl.training.stack import GROUPS

FORMAT = 1
FILE = "runs.sqlite"
APPLICATION = int.from_bytes(b"zrdl")
# Arrays are little-endian: curves float64, the others float32. Weights come last, so that reading skips them.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    key TEXT, seed INTEGER, diverged INTEGER, steps INTEGER, seconds REAL, stack_size INTEGER,
    curves BLOB, groups BLOB, weights BLOB, PRIMARY KEY (key, seed));
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    """With `create=False`, a missing store reads as an empty one and no file is made."""

    def __init__(self, out: Path, create: bool = True) -> None:
        self.path, self._lock = out / FILE, threading.Lock()
        with self._guard():
            self._db = sqlite3.connect(
                self.path if create or self.path.exists() else ":memory:", 600, check_same_thread=False
            )
            query = "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
            tables, application, version = self._db.execute(query).fetchone()
            if not tables:
                self._db.executescript(SCHEMA)
            elif application != APPLICATION:
                raise InputError(f"{self.path} is not zerodl's; choose another out=")
            elif version > FORMAT:
                raise InputError(
                    f"{self.path} has format {version}, but this zerodl reads up to {FORMAT}; upgrade zerodl"
                )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path}: {error}. Runs stored so far are kept; mend that, then repeat the command"
            ) from None

    def close(self) -> None:
        with self._guard():
            self._db.close()

    def add(self, finished: Iterable[tuple[str, int, Outcome]]) -> None:
        """Store (key, seed, outcome) triples, all or none."""
        rows = (
            (key, seed, h.diverged, h.steps, h.seconds, outcome.stack_size, h.curves.astype("<f8").tobytes())
            + (h.groups.astype("<f4").tobytes(), outcome.weights.astype("<f4").tobytes())
            for key, seed, outcome in finished
            if (h := outcome.history)
        )
        with self._guard(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def find(self, key: str, numbers: dict[int, int]) -> list[Outcome]:
        """Stored runs, without their weights. `numbers` gives the wanted seeds' positions in the sweep."""
        query = (
            "SELECT seed, diverged, steps, seconds, stack_size, curves, "
            "groups FROM runs WHERE key = ? AND seed BETWEEN ? AND ?"
        )
        with self._guard():
            rows = self._db.execute(query, (key, min(numbers), max(numbers))).fetchall()
        found = []
        for seed, diverged, steps, seconds, stack_size, curves, groups in rows:
            if seed in numbers:
                curves = np.frombuffer(curves, "<f8").reshape(-1, len(METRICS))
                groups = np.frombuffer(groups, "<f4").reshape(-1, len(HELD_OUT), GROUPS)
                found.append(
                    Outcome(numbers[seed], History(curves, groups, steps, seconds, bool(diverged)), stack_size)
                )
        return found

    def weights(self, key: str, seed: int) -> np.ndarray:
        with self._guard():
            (blob,) = self._db.execute("SELECT weights FROM runs WHERE key = ? AND seed = ?", (key, seed)).fetchone()
        return np.frombuffer(blob, "<f4")
