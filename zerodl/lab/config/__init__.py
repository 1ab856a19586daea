"""From a question, typed or called, to a checked grid. Nothing here imports NumPy, so mistakes fail fast."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # Installed, or a clone.
