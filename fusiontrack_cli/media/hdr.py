"""HDR pictures for an ordinary screen, and for a model that was trained on ordinary pictures."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc
from PIL import Image, ImageFilter

PQ, HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
WHITE = 203  # nits: reference white (ITU-R BT.2408)
KNEE = 0.6  # light above this part of white is compressed, not clipped
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
GRID = 33


def tone_mapped(rgb: np.ndarray, transfer: int) -> np.ndarray:
    """(height, width, 3) uint8 BT.2020 in PQ or HLG, as BT.709."""
    return np.array(Image.fromarray(rgb).filter(_table(transfer)))


@cache
def _table(transfer: int) -> ImageFilter.Color3DLUT:
    signal = np.indices((GRID,) * 3)[::-1].reshape(3, -1).T / (GRID - 1)  # red changes fastest
    light = (_nits(signal, transfer) / WHITE @ BT2020_TO_BT709.T).clip(0)
    peak = light.max(axis=1, keepdims=True).clip(KNEE)
    rolled = 1 - (1 - KNEE) ** 2 / (peak - 2 * KNEE + 1)
    return ImageFilter.Color3DLUT(GRID, ((light * rolled / peak) ** (1 / 2.4)).astype(np.float32))


def _nits(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Displayed light by ITU-R BT.2100, for HLG on a screen of 1,000 nits. Both are (colours, 3)."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene * (scene @ [[0.2627], [0.6780], [0.0593]]) ** 0.2
