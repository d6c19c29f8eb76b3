"""The commands that run an experiment from a recipe."""

from importlib import import_module

from jsonargparse import auto_cli

_MODULES = {"compare": "schedules", "compare-noise": "noise_trackers", "benchmark": "speed"}


def run(command: str, arguments: list[str]) -> None:
    experiment = import_module(f"lightning_ttt.experiments.{_MODULES[command]}").run
    options = {"parser_mode": "omegaconf+", "prog": f"lightning-ttt {command}"}
    auto_cli(experiment, arguments, as_positional=False, **options)  # type: ignore[arg-type]
