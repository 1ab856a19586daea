"""`python -m experiments.report` in a clone is `zerodl report`."""

from zerodl.lab.commands.guard import guarded
from zerodl.lab.commands.report import main

if __name__ == "__main__":
    raise SystemExit(guarded(main))
