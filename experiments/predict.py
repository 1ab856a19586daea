"""`python -m experiments.predict` in a clone is `zerodl predict`."""

from zerodl.lab.commands.guard import guarded
from zerodl.lab.commands.predict import main

if __name__ == "__main__":
    raise SystemExit(guarded(main))
