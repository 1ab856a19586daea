"""Finished runs, in one SQLite file under `out`. Only the driver writes it; failed runs never enter."""

from __future__ import annotations

import itertools
import sqlite3
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS
from zerodl.lab.execution.packing import Stored, pack, unpack
from zerodl.lab.results import format1
from zerodl.training.history import History

FORMAT = 2
FILE = "runs.sqlite"
APPLICATION = int.from_bytes(b"zrdl")
PART_BYTES = 1 << 26  # SQLite holds at most a billion bytes in a row, so a run's content is cut into parts.
WAIT_SECONDS = 600  # For another sweep that is writing.
TEMPORARY = ""  # As a file name, this gives SQLite's own scratch database, which vanishes when it is closed.
TABLES = (
    "CREATE TABLE runs (key TEXT, seed INTEGER, checksum INTEGER, facts BLOB, PRIMARY KEY (key, seed))",
    "CREATE TABLE parts (key TEXT, seed INTEGER, number INTEGER, content BLOB, PRIMARY KEY (key, seed, number))",
)
STATE = "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
FIND = """SELECT seed, checksum, CAST(facts AS BLOB), CAST(content AS BLOB) FROM runs JOIN parts USING (key, seed)
          WHERE key = ? AND seed BETWEEN ? AND ? ORDER BY seed, number"""


def _checksum(key: str, seed: int, facts: bytes, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(f"{key} {seed} ".encode() + facts))


def _from_format_1(row: tuple[str, int, int, int, float, int, bytes, bytes, bytes]) -> tuple[str, int, Stored]:
    """Format 1 kept neither names nor shapes, so its weights stay one array. Its sums cover every epoch."""
    key, seed, diverged, steps, seconds, stack_size, curve_bytes, sum_bytes, weights = row
    curves = np.frombuffer(curve_bytes, "<f8").reshape(-1, len(format1.CURVES))
    sums = np.frombuffer(sum_bytes, "<f4").reshape(-1, len(format1.SUMS), BLOCKS)
    named_sums = {name: sums[:, at] for at, name in enumerate(format1.SUMS)}
    history = History(named_sums, len(curves), steps, seconds, bool(diverged), weights_epoch=len(curves))
    history.update(zip(format1.CURVES, curves.T, strict=True))
    return key, seed, Stored(history, stack_size, {"all": np.frombuffer(weights, "<f4")})


class Store:
    """Without `out`, runs are kept only until `close`. With `read_only`, no file is made or changed."""

    def __init__(self, out: Path | None = None, read_only: bool = False) -> None:
        self.path, self.read_only = out / FILE if out else None, read_only
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @property
    def _db(self) -> sqlite3.Connection:
        """Opened on first use, so that a sweep that is refused leaves no file."""
        if self._connection is None:
            if self.path and not self.read_only:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            on_disk = self.path and (self.path.exists() or not self.read_only)
            self._connection = self._connect(str(self.path) if on_disk else TEMPORARY)
            if self._version() < FORMAT:
                if self.read_only:  # Another engine made whatever it holds, so none of that would be reused.
                    self._connection.close()
                    self._connection = self._connect(TEMPORARY)
                self._set_up()
        return self._connection

    def open(self) -> None:
        """Find out now, rather than after training, if the file is unusable."""
        with self._guard():
            self._db.execute(STATE)

    @staticmethod
    def _connect(name: str) -> sqlite3.Connection:
        return sqlite3.connect(name, timeout=WAIT_SECONDS, check_same_thread=False)

    def _version(self) -> int:
        """0 if the file is still empty."""
        tables, application, version = self._db.execute(STATE).fetchone()
        if tables and application != APPLICATION:
            raise InputError(f"{self.path} is not zerodl's; choose another out=")
        if version > FORMAT:
            raise InputError(f"{self.path} has format {version}, but this zerodl reads up to {FORMAT}; upgrade zerodl")
        return version if tables else 0

    def _set_up(self) -> None:
        """Make the tables, and move format 1's runs into them, in one transaction."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            version = self._version()  # Another sweep may have got here first.
            if version == FORMAT:
                return
            if version == 1:
                self._db.execute("ALTER TABLE runs RENAME TO runs_1")
            for statement in TABLES:
                self._db.execute(statement)
            if version == 1:
                for row in self._db.execute("SELECT * FROM runs_1"):
                    self._insert(*_from_format_1(row))
                self._db.execute("DROP TABLE runs_1")
            self._db.execute(f"PRAGMA application_id = {APPLICATION}")
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path or 'the temporary store'}: {error}. "
                "Runs stored so far are kept; mend that, then repeat the command"
            ) from None

    def close(self) -> None:
        with self._guard():
            if self._connection:
                self._connection.close()

    def _insert(self, key: str, seed: int, run: Stored) -> None:
        facts, content = pack(run)
        checksum = _checksum(key, seed, facts, content)
        self._db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", (key, seed, checksum, facts))
        self._db.execute("DELETE FROM parts WHERE key = ? AND seed = ?", (key, seed))
        for number, first in enumerate(range(0, len(content), PART_BYTES)):
            part = memoryview(content)[first : first + PART_BYTES]
            self._db.execute("INSERT INTO parts VALUES (?, ?, ?, ?)", (key, seed, number, part))

    def add(self, finished: Iterable[tuple[str, int, Stored]]) -> None:
        """Store runs under their keys and seeds, all or none."""
        with self._guard(), self._db:
            for key, seed, run in finished:
                self._insert(key, seed, run)

    def find(self, key: str, seeds: Collection[int], with_weights: bool = False) -> dict[int, Stored]:
        """The stored runs among these, by seed. One whose bytes no longer match their sum counts as missing."""
        found = {}
        with self._guard():
            rows = self._db.execute(FIND, (key, min(seeds), max(seeds)))
            for (seed, checksum, facts), parts in itertools.groupby(rows, lambda row: row[:3]):
                if seed in seeds:
                    content = b"".join(part or b"" for *_, part in parts)
                    if checksum == _checksum(key, seed, facts or b"", content):
                        run = unpack(facts, content)
                        found[seed] = run if with_weights else run._replace(weights={})
        return found
