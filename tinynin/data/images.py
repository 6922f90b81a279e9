"""Picture files, as people save them. Pillow decodes; this file makes the results alike."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tinynin.backend import Array

if TYPE_CHECKING:
    from PIL.Image import Image


def read_image(path: str | PathLike[str], at_least: int | None = None) -> Array:
    """A picture as a viewer shows it: upright, opaque, uint8 (H, W, 1) if grey or else (H, W, 3).

    Given `at_least`, a JPEG may be shrunk towards that side while decoding, which is much faster.
    """
    from PIL import Image, ImageOps

    with Path(path).open("rb") as file:
        try:
            image = Image.open(file)
            if at_least:
                image.draft(None, (at_least, at_least))
            ImageOps.exif_transpose(image, in_place=True)
            pixels = np.atleast_3d(np.array(_flatten(_eight_bit(image))))
        except Image.UnidentifiedImageError as error:
            raise ValueError(
                f"{path} is empty, or not a picture that Pillow can open: save it as PNG or JPEG"
            ) from error
        except Exception as error:  # each format's decoder fails in its own way
            raise ValueError(f"{path} is truncated, damaged or too large ({error})") from error
    is_grey = all(np.array_equal(pixels[..., 0], plane) for plane in np.moveaxis(pixels, 2, 0)[1:])
    return pixels[..., :1] if is_grey else pixels


def prepare_image(path: str | PathLike[str], shape: tuple[int, int, int]) -> Array:
    """A picture cropped about its centre and resized to uint8 `shape` = (H, W, 1 or 3)."""
    height, width, channels = shape
    if channels not in (1, 3):
        raise ValueError(f"a picture has 1 or 3 channels, so it cannot be given shape {shape}")
    return fit_image(read_image(path, at_least=4 * max(height, width)), shape)


def fit_image(pixels: Array, shape: tuple[int, int, int]) -> Array:
    """What `prepare_image` does, to a picture that has been read already."""
    from PIL import Image, ImageOps

    height, width, channels = shape
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image = ImageOps.fit(image.convert("L" if channels == 1 else "RGB"), (width, height))
    return np.array(image).reshape(shape)


def _eight_bit(image: "Image") -> "Image":
    """Rescale 16-bit, 32-bit and float pictures, which Pillow's `convert` would clip to white."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    # Files do not say where white is: take the first usual level that covers the brightest pixel.
    usual = (1, 255, 65535) if image.mode == "F" else (255, 65535)
    white = next((level for level in usual if values.max() <= level), values.max())
    grey = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _flatten(image: "Image") -> "Image":
    """Lay a transparent picture on white, or on black if all that it shows is light."""
    from PIL import Image

    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    shown = image.convert("L").histogram(mask=alpha)
    is_light = sum(shown[:128]) < 0.01 * sum(shown)
    backdrop = Image.new("RGB", image.size, "black" if is_light else "white")
    backdrop.paste(image, mask=alpha)
    return backdrop
