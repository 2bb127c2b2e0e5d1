"""Photos for a vision model, and what its processor does to their pixels."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
import transformers
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from aneroid import _arrays
from aneroid._libraries import failing_as
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._files import files_in
from aneroid.export._sources import spread

_PROBE_SIDE = 256


@dataclass(frozen=True)
class Preprocessing:
    """A model takes `pixel * scale + bias`, of an image of this height and width."""

    size: tuple[int, int]
    color: Literal["rgb", "bgr", "gray"]
    #: [1, channels, 1, 1]
    scale: Tensor
    bias: Tensor

    def pixels(self, photo: Image.Image, crops: bool) -> Tensor:
        """Return what the image input gets. A classifier sees the middle, as through Vision."""
        size = self.size[::-1]
        fitted = ImageOps.fit(photo, size) if crops else photo.resize(size)
        planes = np.atleast_3d(np.array(fitted.convert("L") if self.color == "gray" else fitted))
        pixels = torch.from_numpy(planes).permute(2, 0, 1)[None].float().contiguous()
        return pixels.flip(1) if self.color == "bgr" else pixels


def preprocessing_of(checkpoint: Checkpoint, size: tuple[int, int] | None) -> Preprocessing:
    """Learn it by giving the processor plain colours, since each kind has settings of its own."""
    processor = checkpoint.part(transformers.AutoImageProcessor, "image processor")

    def processed(*color: int) -> Any:
        image = Image.new("RGB", (_PROBE_SIDE, _PROBE_SIDE), color)
        with failing_as(checkpoint.name, "its image processor fails"):
            return processor(images=image, return_tensors="pt")["pixel_values"].float()

    def middle(values: Tensor) -> Tensor:
        return values[:, :, values.shape[2] // 2, values.shape[3] // 2, None, None]

    black = processed(0, 0, 0)
    if black.dim() == 4 and black.shape[1] in {1, 3}:
        bias = middle(black)
        scale = (middle(processed(255, 255, 255)) - bias) / 255
        seen = ((middle(processed(200, 100, 20)) - bias) / scale).flatten()
        layouts: dict[Any, list[int]] = {
            "rgb": [200, 100, 20],
            "bgr": [20, 100, 200],
            "gray": [121],
        }
        for color, pixel in layouts.items():
            if len(pixel) == len(seen) and (seen - torch.tensor(pixel)).abs().max() < 1:
                return Preprocessing(size or (black.shape[2], black.shape[3]), color, scale, bias)
    raise checkpoint.error("its image processor does more to pixels than a scale and a bias can")


def read_pixels(inputs: Sequence[Any], most: int, how: Preprocessing, crops: bool) -> list[Tensor]:
    """Return the pixels of Pillow's images, of photos, and of the photos in folders."""
    photos = [
        photo
        for given in inputs
        for photo in (
            [given] if _arrays.is_image(given) else files_in([given], _arrays.PHOTO_SUFFIXES)
        )
    ]
    pixels = []
    for photo in spread(photos, most):
        with failing_as(photo, "it cannot be read as a photo"):
            opened = photo if _arrays.is_image(photo) else Image.open(photo)
            pixels.append(how.pixels(_arrays.upright_rgb(opened), crops))
    return pixels


def drawn_pixels(count: int, how: Preprocessing) -> list[Tensor]:
    """Return heaps of discs of all sizes, which have a photo's edges and flat patches."""
    chance, pixels = random.Random(0), []
    for _ in range(count):
        picture = Image.new("RGB", how.size[::-1], "gray")
        for _ in range(1500):
            place = (chance.uniform(0, picture.width), chance.uniform(0, picture.height))
            radius = picture.width / 100 / chance.uniform(0.001, 1) ** 0.5
            light = chance.randrange(40, 216)
            color = tuple(light + chance.randrange(-40, 40) for _ in range(3))
            ImageDraw.Draw(picture).circle(place, radius, color)
        pixels.append(how.pixels(picture, crops=False))
    return pixels
