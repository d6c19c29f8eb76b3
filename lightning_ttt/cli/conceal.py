"""``lightning-ttt conceal``."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lightning_ttt.choices import DEFAULT_MODEL, choose_backbone
from lightning_ttt.cli.outputs import for_each_file, progress_bar
from lightning_ttt.concealment import conceal
from lightning_ttt.files import AudioFile, read_audio, write_audio
from lightning_ttt.packets.traces import infer_packet_size, read_trace, trace_beside
from lightning_ttt.tuning import BlockReplay, Folds, Schedule


def run(options: Namespace) -> None:
    if options.input.is_dir() and (options.trace or options.reference):
        raise ValueError("--trace and --reference are for one file; a folder uses NAME_is_lost.txt")
    backbone = choose_backbone(options.model or DEFAULT_MODEL)
    tune: bool | Schedule = not options.no_tune
    if options.epochs is not None:
        tune = (BlockReplay if options.mode == "causal" else Folds)(epochs=options.epochs)

    def repair(source: Path, output: Path) -> None:
        file = read_audio(source)
        trace = options.trace or trace_beside(source)
        if not trace.exists():
            raise FileNotFoundError(f"the trace {trace} does not exist; name it with --trace")
        lost = read_trace(trace)
        packet_size = options.packet_size
        if packet_size is None:
            packet_size = _fitting_packet_size(file, len(lost))
        reference = read_audio(options.reference).audio if options.reference else None
        print(
            f"{source}: {lost.sum()} of {len(lost)} packets lost, {packet_size} samples "
            f"({1000 * packet_size / file.sample_rate:.3g} ms) each",
            flush=True,
        )
        with progress_bar("repairing") as progress:
            result = conceal(
                file.audio,
                file.sample_rate,
                lost,
                packet_size,
                mode=options.mode,
                model=backbone,
                tune=tune,
                seed=options.seed,
                reference=reference,
                progress=progress,
            )
        write_audio(output, replace(file, audio=result.audio))
        print(f"{result.report}\nwrote {output}")

    for_each_file(options, repair)


def _fitting_packet_size(file: AudioFile, flags: int) -> int:
    try:
        return infer_packet_size(file.audio.shape[1], flags, file.sample_rate)
    except ValueError as error:
        raise ValueError(f"{error}: check the trace, or give --packet-size") from error
