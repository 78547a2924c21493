"""The network's weights on disk: safetensors, so that loading them runs no code."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from part_completion.files import written
from part_completion.results import InputError
from part_completion.semantic.network import PartNetwork

SHIPPED = Path(__file__).parents[1] / "weights" / "semantic.safetensors"
_FORMAT = {"format": "part_completion semantic 1"}


def save_network(network: PartNetwork, path: Path) -> None:
    state = {name: each.half() if each.ndim > 1 else each for name, each in network.state_dict().items()}
    state["priors"] = (255 * network.priors).round().to(torch.uint8)
    with written(path) as draft:
        draft.write_bytes(save({name: each.cpu().contiguous() for name, each in state.items()}, _FORMAT))


def load_network(path: Path) -> PartNetwork:
    if not path.is_file():
        raise InputError(f"the weights {path} do not exist")
    network = PartNetwork()
    try:
        with safe_open(path, "pt") as file:
            if file.metadata() != _FORMAT:
                raise InputError(f"{path} does not hold weights from this version's `part-completion train semantic`")
        network.load_state_dict(load_file(path))
    except (SafetensorError, OSError, RuntimeError) as error:
        raise InputError(f"the weights {path} cannot be read: {str(error).splitlines()[0]}") from error
    network.priors /= 255
    return network.eval()
