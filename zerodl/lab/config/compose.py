"""One Hydra composition for a whole sweep: defaults, the experiment, then the command line."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from zerodl.checks.errors import InputError
from zerodl.lab.config import CONF, overrides, schema
from zerodl.lab.config.schema import GROUPS, checked

YAML_ERRORS = HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError


@dataclass
class Library:
    """The YAML files of the user's config folder, if any, and of ours."""

    own: Path | None = None

    def files(self, group: str) -> dict[str, Path]:
        folders = [CONF, self.own] if self.own else [CONF]
        return {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}

    def options(self, group: str) -> list[str]:
        return sorted({*self.files(group), *(schema.ACTIVATIONS if group == "activation" else ())})

    def require(self, group: str, name: str) -> None:
        if name not in (known := self.options(group)):
            raise InputError(f"{group}={name} is unknown; {schema.suggest(name, known)}use {', '.join(known)}")
        ours = CONF / group / f"{name}.yaml"
        if ours.exists() and not ours.samefile(path := self.files(group)[name]):
            raise InputError(f"{path} has the name of a built-in {group}; rename it")

    def load(self, group: str, name: str) -> dict[str, Any]:
        self.require(group, name)
        if not (path := self.files(group).get(name)):
            return {}
        try:
            content: Any = OmegaConf.to_container(OmegaConf.load(path))
        except YAML_ERRORS as error:
            raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        for key in ("value", "slope") if group == "activation" else ("_target_",):
            if not isinstance(content, dict) or not isinstance(content.get(key), str):
                raise InputError(f"{path} needs a line such as `{key}: my_file.my_function`")
        if group == "optimizer" and "lr" not in content:
            raise InputError(f"{path} needs a line such as `lr: 0.01`, the optimizer's customary rate")
        return content


@dataclass
class Request:
    """`axes` has the checked values of every run and seed key, and of settings such as `init.std`."""

    axes: dict[str, list[Any]]
    options: dict[str, Any]
    typed: dict[str, str]  # What the command line set.
    library: Library
    pieces: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)  # YAML by group and name.

    def as_yaml(self) -> str:
        """The resolved configuration, in the form of an experiment file."""
        fixed = {key: values[0] for key, values in self.axes.items() if len(values) == 1}
        swept = {key: values for key, values in self.axes.items() if key not in fixed or key.split(".")[0] in GROUPS}
        config = {
            key: list(value) if isinstance(value, tuple) else value for key, value in fixed.items() if key not in swept
        }
        config |= {key: value for key, value in self.options.items() if key != "experiment"}
        config["hydra"] = {
            "sweeper": {"params": {key: ",".join(map(schema.show, values)) for key, values in swept.items()}}
        }
        return "# @package _global_\n" + yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _values(key: str, typed: str, library: Library) -> list[Any]:
    if key == "optimizer.lr" or key.endswith("._target_"):
        raise InputError(f"{key} cannot be set; use {'lr=' if key.endswith('lr') else 'a YAML file and --config-dir'}")
    values = overrides.values_of(key, typed, library.options)
    if key.partition(".")[0] in GROUPS and "." in key:
        return values  # Checked against the initializer or optimizer that it applies to.
    values = list(dict.fromkeys(checked(key, value) for value in values))
    if key in schema.SWEEP_KEYS and len(values) > 1:
        raise InputError(f"{key} takes one value, since it applies to the whole sweep")
    for name in values if key in (*GROUPS, "activation", "experiment") else ():
        if name is not None:
            library.require(key, name)
    return values


def _defaults(experiment: str | None, library: Library) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The values that Hydra composes, and the experiment's own sweep."""
    choices = [f"experiment='{experiment}'"] if experiment else []
    choices += [f"hydra.searchpath=['file://{library.own.resolve().as_posix()}']"] if library.own else []
    try:
        with warnings.catch_warnings(action="ignore"), initialize_config_dir(str(CONF), version_base="1.3"):
            values: Any = OmegaConf.to_container(compose("config", choices, return_hydra_config=True))
    except YAML_ERRORS as error:
        raise InputError(f"experiment={experiment} cannot be composed: {' '.join(str(error).split())[:300]}") from None
    hydra = values.pop("hydra")
    if "experiment" in values:
        raise InputError(f"experiment={experiment} must start with the line `# @package _global_`")
    if (
        not hydra["launcher"]["_target_"].endswith("BasicLauncher")
        or "BasicSweeper" not in hydra["sweeper"]["_target_"]
    ):
        raise InputError(
            f"experiment={experiment} sets a Hydra launcher or sweeper, which would be ignored; use workers="
        )
    for group in GROUPS:
        composed = values[group] if isinstance(values[group], dict) else {}
        values[group] = hydra["runtime"]["choices"][group] if composed else values[group]
        shipped = library.load(group, values[group])
        values |= {f"{group}.{key}": value for key, value in composed.items() if shipped.get(key) != value}
    params = overrides.split(f"{key}={schema.show(value)}" for key, value in (hydra["sweeper"]["params"] or {}).items())
    return values, {key: _values(key, typed, library) for key, typed in params.items()}


def request(arguments: Sequence[str], config_dir: Path | None = None) -> Request:
    if config_dir and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder")
    library, typed = Library(config_dir), overrides.split(arguments)
    given = {key: _values(key, text, library) for key, text in typed.items()}
    defaults, swept = _defaults(given.get("experiment", [None])[0], library)
    axes = {key: [value if "." in key else checked(key, value)] for key, value in defaults.items()} | swept | given
    if "epochs" in typed and "steps" not in typed:
        axes["steps"] = [None]
    options = {key: axes.pop(key, [None])[0] for key in schema.SWEEP_KEYS}
    pieces = {(group, name): library.load(group, name) for group in (*GROUPS, "activation") for name in axes[group]}
    return Request(axes, options, typed, library, pieces)
