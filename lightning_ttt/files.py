"""Finding, reading and safely writing audio files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from numpy.typing import NDArray

_AUDIO_SUFFIXES = {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw"}
_AUDIO_SUFFIXES |= {".aif", ".oga", ".opus"}


@dataclass(frozen=True)
class AudioFile:
    """Decoded audio, (channels, time) in float64, which holds every sample format exactly."""

    audio: NDArray[np.floating]
    sample_rate: int
    subtype: str = "PCM_16"


def find_audio(folder: Path) -> list[Path]:
    """The audio files in a folder and below it, sorted, without hidden files."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _AUDIO_SUFFIXES and path.is_file() and path.name[0] != "."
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
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be read as audio: {error.error_string}") from error


def read_audio(path: Path) -> AudioFile:
    with open_audio(path) as file:
        return AudioFile(file.read(file.frames, always_2d=True).T, file.samplerate, file.subtype)


def audio_format(path: Path) -> str:
    """The container that a file name asks for."""
    name = path.suffix[1:].upper()
    if name not in soundfile.available_formats():
        raise ValueError(f"{path} does not end in a known audio type, such as .wav or .flac")
    return name


def write_audio(path: Path, file: AudioFile) -> None:
    """Write in the given sample format, or else the nearest that the container has."""
    container = audio_format(path)
    # WAV can be labelled as holding MP3, but libsndfile cannot write that.
    wanted = [] if file.subtype.startswith("MPEG") else [file.subtype]
    subtype = next((s for s in [*wanted, "PCM_24"] if soundfile.check_format(container, s)), None)
    audio = file.audio if subtype in ("FLOAT", "DOUBLE") else file.audio.clip(-1, 1)
    with replacing(path) as draft:
        try:
            soundfile.write(draft, audio.T, file.sample_rate, subtype, format=container)
        except soundfile.LibsndfileError as error:
            raise OSError(f"{path} cannot be written: {error.error_string}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to write to, which becomes ``path`` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
