"""``lightning-ttt denoise``."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from lightning_ttt.cli.outputs import check_free, cores, for_each_file
from lightning_ttt.cli.terminal import say
from lightning_ttt.denoising import denoise, estimate_noise
from lightning_ttt.files import read_audio, write_audio
from lightning_ttt.noise.settings import NoiseSettings


def run(options: Namespace) -> None:
    how = {"estimator": options.estimator, "mode": options.mode}
    if options.paper:
        how |= {"mode": "causal", "settings": NoiseSettings.paper()}

    def clean(source: Path, output: Path) -> None:
        file, picture = read_audio(source), output.with_name(f"{output.name}.png")
        if options.plot:
            from lightning_ttt.cli.noise_picture import draw_noise  # matplotlib is slow to import

            check_free(picture, options.overwrite)
            draw_noise(picture, estimate_noise(file.audio[0], file.sample_rate, **how))
        write_audio(output, replace(file, audio=denoise(file.audio, file.sample_rate, **how)))
        say(f"wrote {output}" + (f" and {picture}" if options.plot else ""))

    # Threads will do: the compiled loops release the interpreter's lock.
    for_each_file(options, clean, lambda files: ThreadPoolExecutor(1 if options.plot else cores()))
