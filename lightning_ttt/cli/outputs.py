"""What the file commands share: pairing inputs with outputs, and working through a folder."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from pathlib import Path

from lightning_ttt.cli.terminal import USER_ERRORS, explain, say
from lightning_ttt.files import audio_format, find_audio

_LOSSLESS_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".rf64")

Process = Callable[[Path, Path], None]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; --output needs a file name here")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")


def for_each_file(
    options: Namespace,
    process: Process,
    workers: Callable[[int], Executor | None] = lambda files: None,
) -> None:
    """Call ``process(source, output)`` for the input file, or for each file in the input folder.

    In a folder, a bad file does not stop the rest, and finished files are not done again.
    ``workers`` is told how many are left, and may return a pool to share them among.
    """
    if not options.input.is_dir():
        audio_format(options.output)
        check_free(options.output, options.overwrite)
        return process(options.input, options.output)
    pairs, left = _pairs(options), []
    for source, output in pairs:
        if output.exists() and not options.overwrite:
            say(f"{output} exists: skipped")
        else:
            left.append((source, output))
    pool = workers(len(left))
    try:
        attempts = (pool.map if pool else map)(_attempt, [process] * len(left), left)
        failures = sum(not succeeded for succeeded in attempts)
    except BrokenExecutor as error:
        raise OSError("a worker was killed, perhaps for want of memory: try --jobs 1") from error
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    if failures:
        raise ValueError(f"{failures} of {len(pairs)} files failed")


def _pairs(options: Namespace) -> list[tuple[Path, Path]]:
    folder, target = options.input.resolve(), options.output.resolve()
    if folder.is_relative_to(target) and (folder == target or options.overwrite):
        raise ValueError("--output must be a folder apart from the input")
    inner = target if target.is_relative_to(folder) else None
    sources: dict[Path, Path] = {}
    for source in find_audio(options.input):
        output = options.output / source.relative_to(options.input)
        if source.suffix.lower() not in _LOSSLESS_SUFFIXES:
            output = output.with_name(f"{output.name}.wav")  # encoding again would cost quality
        if inner not in source.resolve().parents and sources.setdefault(output, source) != source:
            raise ValueError(f"{source} and {sources[output]} would both become {output}")
    return [(source, output) for output, source in sources.items()]


def _attempt(process: Process, pair: tuple[Path, Path]) -> bool:
    try:
        process(*pair)
    except USER_ERRORS as error:
        say(f"{pair[0]}: error: {explain(error)}", sys.stderr)
        return False
    return True
