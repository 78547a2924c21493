"""The 3D convolution of both networks."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Convolution(nn.Conv3d):
    """For one small grid, torch would choose a routine that takes four times as long as oneDNN's."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and not self.training and torch.backends.mkldnn.is_available():
            padding = [int(each) for each in self.padding]
            return torch.mkldnn_convolution(input, self.weight, self.bias, padding, self.stride, self.dilation, 1)
        return super().forward(input)
