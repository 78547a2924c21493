"""The semantic network's weights on disk. Its priors take a byte a cell."""

from __future__ import annotations

from pathlib import Path

import torch

from part_completion.semantic.network import PartNetwork
from part_completion.weight_files import SHIPPED_FOLDER, load_weights, save_weights

SHIPPED = SHIPPED_FOLDER / "semantic.safetensors"


def save_network(network: PartNetwork, path: Path) -> None:
    save_weights(network.state_dict() | {"priors": (255 * network.priors).round().to(torch.uint8)}, path, "semantic")


def load_network(path: Path) -> PartNetwork:
    network = PartNetwork()
    load_weights(network, path, "semantic")
    network.priors /= 255
    return network
