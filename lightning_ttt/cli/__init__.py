"""The ``lightning-ttt`` command. Heavy imports wait until a subcommand runs."""

import sys
from importlib import import_module

from lightning_ttt.cli.arguments import EXPERIMENT_COMMANDS, TRAINER_COMMANDS, build_parser
from lightning_ttt.cli.terminal import USER_ERRORS, explain, say


def main(arguments: list[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    given = sys.argv[1:] if arguments is None else arguments
    try:
        if given and given[0] in TRAINER_COMMANDS:
            import_module("lightning_ttt.cli.trainer").run(arguments)
        elif given and given[0] in EXPERIMENT_COMMANDS:
            import_module("lightning_ttt.cli.experiment").run(given[0], given[1:])
        else:
            options = build_parser().parse_args(given)
            import_module(f"lightning_ttt.cli.{options.command}").run(options)
    except USER_ERRORS as error:
        say(f"lightning-ttt: error: {explain(error)}", sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
