"""Recordings for a speech model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aneroid._checking import PathName
from aneroid._core import Error
from aneroid._libraries import failing_as, require_packages
from aneroid.export._files import files_in
from aneroid.export._sources import spread

_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".mp3", ".aiff", ".npy"})


def read_clips(
    inputs: Sequence[PathName], rate: int, seconds: int, most: int
) -> list[NDArray[Any]]:
    """Return at most `most` pieces of the recordings, in mono at `rate`, none over `seconds`."""
    files = spread(files_in(inputs, _SUFFIXES), most)
    clips = []
    for file in files:
        with failing_as(file, "it cannot be read as audio"):
            sound = _samples(file, rate, seconds * (most // len(files)))
        if not len(sound) or not np.isfinite(sound).all():
            raise Error(f"{file}: it holds no sound, or samples that are not numbers")
        clips += [sound[at : at + rate * seconds] for at in range(0, len(sound), rate * seconds)]
    return clips[:most]


def _samples(file: Path, rate: int, seconds: int) -> Any:
    if file.suffix.lower() == ".npy":
        sound = np.load(file, mmap_mode="r").squeeze()
        if sound.ndim != 1 or not (sound.dtype.kind == "f" or sound.dtype == np.int16):
            raise Error(f"{file}: it must hold one channel of floats or int16, at {rate} Hz")
        full_scale = 1 if sound.dtype.kind == "f" else 32768
        return sound[: rate * seconds].astype(np.float32) / full_scale
    require_packages(soundfile="soundfile", soxr="soxr")
    import soundfile
    import soxr

    with soundfile.SoundFile(file) as recording:
        sound = recording.read(recording.samplerate * seconds, "float32", always_2d=True).mean(1)
        return soxr.resample(sound, recording.samplerate, rate)


def hum(rate: int) -> NDArray[Any]:
    """Return a few seconds of a voice's pitch and rhythm, for when there is no recording."""
    time = np.arange(4 * rate) / rate
    phase = 2 * np.pi * (140 * time + 5 * np.sin(2 * np.pi * time))
    voice = sum(np.sin(k * phase) / k for k in range(1, 24)) * np.sin(3 * np.pi * time) ** 2
    return np.asarray(0.1 * voice + np.random.default_rng(0).normal(0, 1e-3, len(time)), np.float32)
