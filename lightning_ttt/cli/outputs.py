"""What the file commands share: pairing inputs with outputs, and showing progress."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from lightning_ttt.files import audio_format, find_audio

_LOSSLESS_SUFFIXES = (".wav", ".flac", ".aiff")


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; --output needs a file name here")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")


def for_each_file(options: Namespace, process: Callable[[Path, Path], None]) -> None:
    """Call ``process(source, output)`` for the input file, or for each file in the input folder.

    In a folder, a bad file does not stop the rest, and finished files are not done again.
    """
    if not options.input.is_dir():
        audio_format(options.output)
        check_free(options.output, options.overwrite)
        return process(options.input, options.output)
    folder, target = options.input.resolve(), options.output.resolve()
    if folder.is_relative_to(target) and (folder == target or options.overwrite):
        raise ValueError("--output must be a folder apart from the input")
    inner = target if target.is_relative_to(folder) else None
    sources = [p for p in find_audio(options.input) if inner not in p.resolve().parents]
    failures = 0
    for source in sources:
        output = options.output / source.relative_to(options.input)
        if source.suffix.lower() not in _LOSSLESS_SUFFIXES:
            output = output.with_name(f"{output.name}.wav")  # encoding again would cost quality
        try:
            if output.exists() and not options.overwrite:
                print(f"{output} exists: skipped")
            else:
                process(source, output)
        except (ValueError, OSError) as error:
            print(f"{source}: error: {error}", file=sys.stderr)
            failures += 1
    if failures:
        raise ValueError(f"{failures} of {len(sources)} files failed")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. The bar shows only in a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1000, desc=label, bar_format=layout, leave=False, disable=None) as bar:

        def advance(done: float) -> None:
            bar.update(int(1000 * done) - bar.n)

        yield advance
