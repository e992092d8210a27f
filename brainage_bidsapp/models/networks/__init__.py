"""The published networks in PyTorch. Models import this only when they predict."""

import numpy as np

from brainage_bidsapp.imaging.kernels import Network, infer
from brainage_bidsapp.models.record import Runtime


def run(network: Network, inputs: np.ndarray, runtime: Runtime) -> np.ndarray:
    return infer(network, inputs, device=runtime.device, precision=runtime.precision)
