"""tinynin: a small deep-learning framework to read, built around Network In Network and CNNIC."""

from tinynin import data, functional, models, nn, optim, schedules
from tinynin.autograd import no_grad
from tinynin.backend import DeviceError, get_num_threads, manual_seed, set_num_threads
from tinynin.gradcheck import GradcheckError, gradcheck
from tinynin.mermaid import to_mermaid
from tinynin.tensor import Tensor, concatenate, op
from tinynin.training import load_model, predict

__all__ = [
    "DeviceError",
    "GradcheckError",
    "Tensor",
    "concatenate",
    "data",
    "functional",
    "get_num_threads",
    "gradcheck",
    "load_model",
    "manual_seed",
    "models",
    "nn",
    "no_grad",
    "op",
    "optim",
    "predict",
    "schedules",
    "set_num_threads",
    "to_mermaid",
]
