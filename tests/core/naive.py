"""The layers as slow, literal loops over NumPy arrays. They share no code with tinynin."""

import math

import numpy as np


def conv2d(x, w, b=None, stride=1, padding=0):
    kh, kw, _, filters = w.shape
    down, across = np.broadcast_to(stride, 2)
    if padding == "same":  # an even kernel has its extra pixel below and to the right
        margins = [((k - 1) // 2, k // 2) for k in (kh, kw)]
    else:
        margins = [(p, p) for p in np.broadcast_to(padding, 2)]
    x = np.pad(x, [(0, 0), *margins, (0, 0)])
    rows, columns = (x.shape[1] - kh) // down + 1, (x.shape[2] - kw) // across + 1
    out = np.zeros((len(x), rows, columns, filters))
    for n, i, j, k in np.ndindex(out.shape):
        seen = x[n, i * down : i * down + kh, j * across : j * across + kw]
        out[n, i, j, k] = (seen * w[..., k]).sum()
    return out if b is None else out + b


def max_pool2d(x, **settings):
    return _pool(x, np.max, -np.inf, **settings)


def avg_pool2d(x, **settings):
    return _pool(x, np.mean, 0, **settings)


def _pool(x, summary, fill, kernel_size, stride, padding, ceil_mode):
    (kh, kw), (down, across) = kernel_size, stride or kernel_size
    sizes = []
    for length, k, step, margin in zip(x.shape[1:3], (kh, kw), (down, across), padding):
        count = (math.ceil if ceil_mode else math.floor)((length + 2 * margin - k) / step) + 1
        starts_outside = (count - 1) * step >= length + margin
        sizes.append(count - starts_outside)
    x = np.pad(x, [(0, 0), *[(p, p) for p in padding], (0, 0)], constant_values=fill)
    out = np.zeros((len(x), *sizes, x.shape[3]))
    for n, i, j, c in np.ndindex(out.shape):
        out[n, i, j, c] = summary(x[n, i * down : i * down + kh, j * across : j * across + kw, c])
    return out


def patches(x, size, stride):
    tops = range(0, x.shape[1] - size[0] + 1, stride[0])
    lefts = range(0, x.shape[2] - size[1] + 1, stride[1])
    return np.array(
        [[[image[i : i + size[0], j : j + size[1]] for j in lefts] for i in tops] for image in x]
    )


def global_avg_pool(x):
    return np.array([[image[:, :, c].mean() for c in range(x.shape[3])] for image in x])


def linear(x, w, b=None):
    out = np.zeros((*x.shape[:-1], w.shape[1]))
    for *row, k in np.ndindex(out.shape):
        out[*row, k] = (x[*row, :] * w[:, k]).sum()
    return out if b is None else out + b


def maxout(x, pieces):
    runs = [x[..., start : start + pieces] for start in range(0, x.shape[-1], pieces)]
    return np.stack([run.max(axis=-1) for run in runs], axis=-1)


def batch_norm(x, weight, bias, training):
    """In evaluation, with a running mean of 0.5 and a running variance of 2."""
    out = np.zeros(x.shape)
    for c in range(x.shape[-1]):
        mean, variance = (x[..., c].mean(), x[..., c].var()) if training else (0.5, 2)
        out[..., c] = weight[c] * (x[..., c] - mean) / math.sqrt(variance + 1e-5) + bias[c]
    return out


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def cross_entropy(logits, labels, label_smoothing):
    surprises = -np.log(softmax(logits, axis=1))
    return np.mean(
        [
            (1 - label_smoothing) * row[label] + label_smoothing * row.mean()
            for row, label in zip(surprises, labels)
        ]
    )
