"""``lightning-ttt conceal``."""

from argparse import Namespace
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context, parent_process
from pathlib import Path

import torch

from lightning_ttt.choices import DEFAULT_MODEL, choose_backbone, choose_schedule
from lightning_ttt.cli.losses import losses_of
from lightning_ttt.cli.outputs import check_free, cores, for_each_file
from lightning_ttt.cli.terminal import progress_bar, say
from lightning_ttt.concealment import conceal
from lightning_ttt.files import read_audio, write_audio
from lightning_ttt.tuning import BlockReplay, Folds, Schedule

_LISTED_GAPS = 8
# A process takes a few seconds to start, which frozen work on less audio does not earn back.
_WORTH_SHARING_BYTES = 8 * 2**20


def run(options: Namespace) -> None:
    if options.input.is_dir() and (options.trace or options.reference):
        raise ValueError("--trace and --reference are for one file; a folder uses NAME_is_lost.txt")
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {options.jobs}")
    options.model = options.model or DEFAULT_MODEL
    choose_backbone(options.model)  # a bad model is one error, not one for each file
    tune: bool | Schedule = not options.no_tune
    if options.epochs is not None:
        tune = (BlockReplay if options.mode == "causal" else Folds)(epochs=options.epochs)
    schedule = choose_schedule(tune, options.mode == "causal", options.budget)
    for_each_file(options, partial(_repair, options, schedule), partial(_workers, options))


def _workers(options: Namespace, files: int) -> Executor | None:
    """Processes, because a whole file to each core is quicker than all cores on one file."""
    jobs = min(options.jobs or cores(), files)
    if options.no_tune and not options.jobs:
        size = sum(path.stat().st_size for path in options.input.rglob("*") if path.is_file())
        jobs = min(jobs, size // _WORTH_SHARING_BYTES)
    if jobs < 2:
        return None
    threads = max(1, cores() // jobs)
    return ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (threads,))


def _repair(options: Namespace, schedule: Schedule | None, source: Path, output: Path) -> None:
    file = read_audio(source)
    lost, packet_size = losses_of(options, source, file) or (None, None)
    if lost is not None and packet_size and packet_size > 1:
        say(
            f"{source}: {lost.sum()} of {len(lost)} packets lost, {packet_size} samples "
            f"({1000 * packet_size / file.sample_rate:.3g} ms) each"
        )
    with progress_bar("repairing", shown=parent_process() is None) as progress:
        result = conceal(
            file.audio,
            file.sample_rate,
            lost,
            packet_size,
            mode=options.mode,
            model=options.model,
            tune=schedule or False,
            seed=options.seed,
            reference=read_audio(options.reference).audio if options.reference else None,
            progress=progress,
            denoise=options.denoise,
        )
    if packet_size in (None, 1):
        origin = "no trace; found" if lost is None else "the trace lists"
        say(f"{source}: {origin} {_described(result.gaps, file.sample_rate)}")
    check_free(output, options.overwrite)  # again, since tuning takes a while
    write_audio(output, replace(file, audio=result.audio))
    say(f"wrote {output}: {result.report}")


def _described(gaps: list[tuple[int, int]], sample_rate: int) -> str:
    if not gaps:
        return "no dropouts"
    lengths = [1000 * (stop - start) / sample_rate for start, stop in gaps]
    times = ", ".join(f"{start / sample_rate:.3f}" for start, _ in gaps[:_LISTED_GAPS])
    return (
        f"{len(gaps)} dropout(s) of {min(lengths):.1f} to {max(lengths):.1f} ms, "
        f"{sum(lengths) / 1000:.2f} s in all, at {times}{', ...' * (len(gaps) > _LISTED_GAPS)} s"
    )
