"""``lightning-ttt export``."""

from argparse import Namespace

from lightning_ttt.checkpoints import load_backbone, save_backbone
from lightning_ttt.cli.outputs import check_free
from lightning_ttt.cli.terminal import say


def run(options: Namespace) -> None:
    if options.output.suffix != ".safetensors":
        raise ValueError(f"{options.output} must end in .safetensors")
    check_free(options.output, options.overwrite)
    save_backbone(load_backbone(options.input), options.output, options.credit)
    say(f"wrote {options.output}")
