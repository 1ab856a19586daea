"""From a question, typed or called, to a checked grid. Nothing here imports NumPy, so mistakes fail fast."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
_IS_INSTALLED = (_PACKAGE / "conf").is_dir()  # The wheel has these folders inside the package, and a clone beside it.
CONF = _PACKAGE / "conf" if _IS_INSTALLED else _PACKAGE.parent / "conf"
STUDIES = _PACKAGE / "studies" if _IS_INSTALLED else _PACKAGE.parent / "experiments" / "studies"
