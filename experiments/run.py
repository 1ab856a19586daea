"""`python -m experiments.run` in a clone is `zerodl run`."""

from zerodl.lab.commands.guard import guarded
from zerodl.lab.commands.run import main

if __name__ == "__main__":
    raise SystemExit(guarded(main))
