"""A picture of one example, of any kind."""

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

_WAVE_HEIGHT, _WAVE_WIDTH, _MOST_WAVES = 128, 256, 6
_REACH = 127.5  # Of the levels that a waveform's picture spans, unless it goes further.


def picture(example: np.ndarray) -> np.ndarray:
    """[h, w, 3] bytes, from [H, W, C] levels.

    One row is a waveform for each channel, and one position is a curve over its channels. Many
    bands are the means of their last, middle and first thirds, as red, green and blue.
    """
    height, width, channels = example.shape
    if height == 1 and example.size > 1:
        return _waves(example[0].T[:_MOST_WAVES] if width > 1 else example[0])
    if channels > 3:
        example = np.stack([x.mean(axis=2) for x in np.array_split(example, 3, axis=2)[::-1]], -1)
    colours = example if channels >= 3 else example[..., :1].repeat(3, axis=2)
    return np.asarray(colours).clip(0, 255).astype(np.uint8)


def _waves(lines: np.ndarray) -> np.ndarray:
    centred, fine = lines - 127.5, (2 * _WAVE_WIDTH, 2 * _WAVE_HEIGHT)
    heights = (1 - centred / max(_REACH, np.abs(centred).max())) * (fine[1] - 1) / 2
    canvas = Image.new("RGB", fine, "white")
    for number, line in enumerate(heights):
        points = np.column_stack([np.linspace(0, fine[0] - 1, len(line)), line])
        colour = tuple(map(int, colormaps["tab10"](number, bytes=True)))
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), colour, width=3)
    return np.asarray(canvas.reduce(2))
