"""How a command ends on a mistake that the user can mend."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from zerodl.checks.collecting import OBJECTS_BETWEEN_COLLECTIONS
from zerodl.checks.errors import InputError
from zerodl.checks.text import printable


def _set_up_process() -> None:
    """For a command that has the process to itself."""
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")  # Apple's BLAS heeds only this, and only before it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # Or its idle threads spin for 2**28 cycles as it loads.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Spares the last search for cycles, through all that was imported.


def guarded(command: Callable[[Sequence[str]], int], arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake becomes one message and exit status 2, never a traceback."""
    if arguments is None:
        _set_up_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return command(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("\nStopped. Finished runs are stored; repeat the command to resume.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except MemoryError:
        print("error: out of memory; use fewer rows or a smaller network, or allow more memory", file=sys.stderr)
        return 2
