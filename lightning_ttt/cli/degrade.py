"""``lightning-ttt degrade``."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ttt.cli.outputs import check_free, for_each_file
from lightning_ttt.cli.terminal import progress_bar, say
from lightning_ttt.files import read_audio, replacing, write_audio
from lightning_ttt.packets import Bernoulli, GilbertElliott, LossModel, PacketFormat
from lightning_ttt.packets.traces import trace_beside, write_trace


def run(options: Namespace) -> None:
    losses: LossModel = Bernoulli(options.loss_rate)
    if options.burst is not None:
        losses = GilbertElliott.with_rate(options.loss_rate, options.burst)
    rng = np.random.default_rng(options.seed)

    def degrade(source: Path, output: Path) -> None:
        trace = trace_beside(output)
        check_free(trace, options.overwrite)
        with progress_bar("degrading") as progress:
            file = read_audio(source)
            progress(0.5)
            samples = file.audio.shape[1]
            packet_format = PacketFormat.at(file.sample_rate, options.packet_size)
            lost = losses.draw(packet_format.packets_covering(samples), rng)
            lossy = np.where(packet_format.per_sample(lost)[:samples], 0, file.audio)
            with replacing(trace) as draft:  # kept only if the audio is written too
                write_trace(draft, lost)
                write_audio(output, replace(file, audio=lossy))
        say(
            f"wrote {output} and {trace}: {lost.sum()} of {len(lost)} packets lost, "
            f"{packet_format.packet_size} samples each"
        )

    for_each_file(options, degrade)
