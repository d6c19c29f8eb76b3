"""The subcommands' options."""

from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path

TRAINER_COMMANDS = {
    "fit": "pretrain a model from a recipe",
    "validate": "score a model on the validation files",
    "test": "score a model on the test files",
    "predict": "conceal the test files",
}
EXPERIMENT_COMMANDS = {
    "compare": "tabulate every schedule's gain and cost on your audio",
    "compare-noise": "tabulate the three noise trackers on your speech",
    "benchmark": "time every feature through every interface",
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="lightning-ttt", description="Repair packet loss with a model tuned on the recording."
    )
    parser.add_argument("--version", action="version", version=version("lightning-ttt"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    command("demo", "damage and repair a synthetic tune, and draw the result").add_argument(
        "--output", type=Path, help="a new or empty folder (default: lightning-ttt-demo)"
    )
    _add_conceal(command("conceal", "repair a recording, or a folder of them"))
    _add_denoise(command("denoise", "suppress background noise in speech"))
    _add_degrade(command("degrade", "drop packets from a recording, and write the trace"))
    _add_export(command("export", "turn a checkpoint into a safetensors file"))
    for name, summary in (TRAINER_COMMANDS | EXPERIMENT_COMMANDS).items():
        command(name, summary)
    return parser


def _add_files(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("input", type=Path, help=what)
    parser.add_argument("--output", "-o", type=Path, required=True, help="where to write")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")


def _add_conceal(parser: ArgumentParser) -> None:
    _add_files(parser, "a lossy audio file, or a folder")
    add = parser.add_argument
    add(
        "--trace",
        type=Path,
        help="one flag per packet (1 if lost), or lost time ranges. "
        "By default NAME_is_lost.txt if there is one; or else dropouts are found in the audio",
    )
    add("--invert-trace", action="store_true", help="in this trace, 0 means lost")
    add("--packet-size", type=int, help="in samples (default: the size that fits the trace)")
    add(
        "--mode",
        choices=("offline", "causal"),
        default="offline",
        help="use the whole file (default), or only each gap's past",
    )
    add("--model", help="blendnet (default), parcnet, frn, or a checkpoint")
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument("--no-tune", action="store_true", help="conceal with the frozen model")
    effort.add_argument("--epochs", type=float, help="passes over the received packets")
    effort.add_argument("--budget", type=float, help="seconds to spend on tuning, for each file")
    add("--denoise", action="store_true", help="also suppress background noise")
    add("--jobs", type=int, help="files of a folder to repair at once (default: one for each core)")
    add("--reference", type=Path, help="the audio without losses, to report the regret")
    add("--seed", type=int, default=0, help="decides which packets are hidden (default: 0)")


def _add_denoise(parser: ArgumentParser) -> None:
    _add_files(parser, "a noisy audio file, or a folder")
    add = parser.add_argument
    add(
        "--estimator",
        choices=("cnpe", "ms", "sd"),
        default="cnpe",
        help="the noise tracker (default: cnpe, which combines the other two)",
    )
    add(
        "--mode",
        choices=("offline", "causal"),
        default="offline",
        help="use the whole file (default), or only the past",
    )
    add("--paper", action="store_true", help="use the published equations as written")
    add("--plot", action="store_true", help="draw the noise estimate, as OUTPUT.png")


def _add_degrade(parser: ArgumentParser) -> None:
    _add_files(parser, "a clean audio file, or a folder")
    add = parser.add_argument
    add("--packet-size", type=int, help="in samples (default: 20 ms)")
    add("--loss-rate", type=float, default=0.1, help="the share of packets lost (default: 0.1)")
    add("--burst", type=float, help="mean packets in a burst (default: independent losses)")
    add("--seed", type=int, default=0, help="decides which packets are lost (default: 0)")


def _add_export(parser: ArgumentParser) -> None:
    _add_files(parser, "a checkpoint")
    parser.add_argument("--credit", default="", help="who made the training data, and its licence")
