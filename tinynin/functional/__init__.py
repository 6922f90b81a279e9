"""The layers as functions of tensors, each with its backward beside its forward."""

from tinynin.functional.activations import maxout, relu
from tinynin.functional.convolution import conv2d
from tinynin.functional.dense import linear
from tinynin.functional.dropout import dropout
from tinynin.functional.im2col import col2im, im2col
from tinynin.functional.normalization import batch_norm
from tinynin.functional.pooling import avg_pool2d, global_avg_pool, max_pool2d
from tinynin.functional.softmax import cross_entropy, log_softmax, softmax
from tinynin.functional.windows import Window, patches

__all__ = [
    "Window",
    "avg_pool2d",
    "batch_norm",
    "col2im",
    "conv2d",
    "cross_entropy",
    "dropout",
    "global_avg_pool",
    "im2col",
    "linear",
    "log_softmax",
    "max_pool2d",
    "maxout",
    "patches",
    "relu",
    "softmax",
]
