"""From a command line to checked configurations. Only `pieces` imports the engine."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # Installed, or a clone.
