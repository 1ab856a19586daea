"""`python -m experiments.reproduce` in a clone is `zerodl reproduce`."""

from zerodl.lab.commands.guard import guarded
from zerodl.lab.commands.reproduce import main

if __name__ == "__main__":
    raise SystemExit(guarded(main))
