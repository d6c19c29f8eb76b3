"""Finding, reading and safely writing audio files."""

import csv
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from numpy.typing import NDArray

from lightning_ttt.arrays import MOST_CHANNELS, MOST_SAMPLES

_CONTAINERS = {f".{name.lower()}": name for name in soundfile.available_formats() if name != "RAW"}
_CONTAINERS |= {".aif": "AIFF", ".aifc": "AIFF", ".oga": "OGG", ".opus": "OGG", ".sph": "NIST"}
_LARGEST_WAV_BYTES = 2**32 - 2**20
_BLOCK_FRAMES = 2**16
# What is written in these comes back unchanged. Any other would be compressed a second time.
_EXACT_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW", "ALAC_")
_WIDE_SUBTYPES = ("PCM_32", "DOUBLE", "ALAC_32")


@dataclass(frozen=True)
class AudioFile:
    """Decoded audio, (channels, time), in a float type that holds its sample format exactly."""

    audio: NDArray[np.floating]
    sample_rate: int
    subtype: str = "PCM_16"
    container: str = "WAV"
    tags: Mapping[str, str] = field(default_factory=dict)


def find_audio(folder: Path) -> list[Path]:
    """The audio files in a folder and below it, sorted, without hidden files and folders."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _CONTAINERS
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not files:
        raise ValueError(f"{folder} holds no audio file")
    return files


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    """Open a file for reading, with errors that name it."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    try:
        # Python opens it, because libsndfile cannot take every name that a file may have.
        with path.open("rb") as raw, soundfile.SoundFile(os.dup(raw.fileno())) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be read as audio: {error.error_string}") from error


def read_audio(path: Path) -> AudioFile:
    with open_audio(path) as file:
        if file.channels > MOST_CHANNELS or file.channels * file.frames > MOST_SAMPLES:
            raise ValueError(
                f"{path} claims {file.channels} channel(s) of {file.frames} samples, and the "
                f"limits are {MOST_CHANNELS} channels and {MOST_SAMPLES} samples in all"
            )
        # In blocks, so that memory follows what the file holds and not what its header claims.
        dtype = "float64" if file.subtype in _WIDE_SUBTYPES else "float32"
        blocks = [file.read(_BLOCK_FRAMES, dtype, always_2d=True).T]
        while blocks[-1].shape[1] == _BLOCK_FRAMES:
            blocks.append(file.read(_BLOCK_FRAMES, dtype, always_2d=True).T)
        audio = np.concatenate(blocks, axis=1)
        return AudioFile(audio, file.samplerate, file.subtype, file.format, file.copy_metadata())


def audio_format(path: Path) -> str:
    """The container that a file name asks for."""
    if path.suffix.lower() not in _CONTAINERS:
        raise ValueError(f"{path} does not end in a known audio type, such as .wav or .flac")
    return _CONTAINERS[path.suffix.lower()]


def _encoding(path: Path, file: AudioFile) -> tuple[str, str | None]:
    """The container, and the file's own sample format or else one that loses the least."""
    container = audio_format(path)
    if container == "WAV" and file.container in ("WAVEX", "RF64"):
        container = file.container
    if file.subtype.startswith(_EXACT_SUBTYPES):
        wanted = [file.subtype, "PCM_24"]
    else:
        decodes_to_floats = file.subtype.startswith(("MPEG", "VORBIS", "OPUS"))
        wanted = ["FLOAT", "PCM_24"] if decodes_to_floats else ["PCM_16"]
    wanted += ["OPUS"] if path.suffix.lower() == ".opus" else []
    subtype = next((each for each in wanted if soundfile.check_format(container, each)), None)
    sample_bytes = {"PCM_16": 2, "PCM_24": 3, "DOUBLE": 8}.get(subtype or "", 4)
    too_large = container.startswith("WAV") and sample_bytes * file.audio.size > _LARGEST_WAV_BYTES
    return "RF64" if too_large else container, subtype


def write_audio(path: Path, file: AudioFile) -> None:
    (container, subtype), (channels, frames) = _encoding(path, file), file.audio.shape
    # Left to itself, libsndfile wraps G.711 round past full scale.
    limit = np.inf if subtype in ("FLOAT", "DOUBLE") else 1
    with replacing(path) as draft:
        try:
            with (
                draft.open("w+b") as raw,
                soundfile.SoundFile(
                    os.dup(raw.fileno()), "w", file.sample_rate, channels, subtype, format=container
                ) as out,
            ):
                for name, text in file.tags.items():
                    with suppress(soundfile.LibsndfileError):  # not every container has every tag
                        setattr(out, name, text)
                for start in range(0, frames, _BLOCK_FRAMES):
                    out.write(file.audio[:, start : start + _BLOCK_FRAMES].T.clip(-limit, limit))
            # An encoder writes its last block on closing, where a full disk goes unreported.
            with draft.open("ab") as probe:
                probe.write(bytes(_BLOCK_FRAMES))
                probe.truncate(probe.tell() - _BLOCK_FRAMES)
        except (soundfile.LibsndfileError, AssertionError, OSError) as error:
            cause = getattr(error, "error_string", None) or str(error) or "is the disk full?"
            raise OSError(f"{path} cannot be written: {cause}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to write to, which becomes ``path`` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)


def unused_path(path: Path) -> Path:
    """``path``, or the first of ``path-2``, ``path-3``, ... that does not exist."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


def new_folder(path: Path) -> Path:
    """Make a folder at :func:`unused_path`, so that no earlier run is replaced."""
    folder = unused_path(path)
    folder.mkdir(parents=True)
    return folder


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a table in which text stays text: a spreadsheet would run ``=name`` as a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: inert(cell) for key, cell in row.items()} for row in rows)
