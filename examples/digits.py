"""Handwritten digits, and a small convolutional network, for the two PyTorch examples."""

import numpy as np
import polars as pl
import torch
from sklearn.datasets import load_digits
from torch import nn


def load(path=None, seed=0):
    """Training and test images from 0 to 1, as (X, y) each. A fifth is for the test.

    Seeds 0 to 4 are the five folds of one cross-validation, 5 to 9 of another, and so on.

    `path` is a Parquet file with a `digit` column and 784 of pixels from 0 to 255, such as a sample
    of MNIST. Without it, scikit-learn's digits of 8 by 8 pixels are used.
    """
    if path is None:
        small = load_digits()
        X, y = small.images / 16, small.target
    else:
        table = pl.read_parquet(path)
        X = table.select(pl.col("^pixel.*$")).to_numpy().reshape(-1, 28, 28) / 255
        y = table["digit"].cast(int).to_numpy()
    X = X[:, None].astype(np.float32)
    order = np.random.default_rng(seed // 5).permutation(len(y))
    train, test = np.delete(order, np.s_[seed % 5 :: 5]), order[seed % 5 :: 5]
    return (X[train], y[train]), (X[test], y[test])


def coloured(X, y, agreement, rng):
    """Images in red or green, whether each digit is 5 or more, and the colours.

    The colour gives that answer away in the share `agreement` of the images.
    """
    is_high = (y >= 5).astype(int)
    colour = np.where(rng.random(len(y)) < agreement, is_high, 1 - is_high)
    return X * np.eye(2, dtype=X.dtype)[colour, :, None, None], is_high, colour


def convolutional(image, n_classes):
    """For images of this one's shape."""
    channels, side, _ = image.shape
    layers = []
    for width, kernel in (16, 5), (32, 5), (64, 3):
        convolution = nn.Conv2d(channels, width, kernel, stride=2, padding=kernel // 2)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        channels, side = width, (side + 1) // 2
    head = nn.Linear(channels * side**2, n_classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), head)


def jitter(images):
    """Shift and skew each image a little, so that a network cannot memorise them."""
    warps = (torch.eye(2, 3) + 0.1 * torch.randn(len(images), 2, 3)).to(images)
    grid = nn.functional.affine_grid(warps, images.shape, align_corners=False)
    return nn.functional.grid_sample(images, grid, align_corners=False)
