"""Networks' weights on disk: safetensors, so that loading them runs no code."""

from __future__ import annotations

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from part_completion.files import written
from part_completion.results import InputError

SHIPPED_FOLDER = Path(__file__).parent / "weights"


def save_weights(state: dict[str, Tensor], path: Path, kind: str) -> None:
    """`kind` is the network's name in `part-completion train`. Matrices are kept at half precision."""
    halved = {name: each.half() if each.ndim > 1 and each.is_floating_point() else each for name, each in state.items()}
    with written(path) as draft:
        draft.write_bytes(save({name: each.cpu().contiguous() for name, each in halved.items()}, _format(kind)))


def load_weights(network: nn.Module, path: Path, kind: str) -> None:
    if not path.is_file():
        raise InputError(f"the weights {path} do not exist")
    try:
        with safe_open(path, "pt") as file:
            if file.metadata() != _format(kind):
                raise InputError(f"{path} does not hold weights from this version's `part-completion train {kind}`")
        network.load_state_dict(load_file(path))
    except (SafetensorError, OSError, RuntimeError) as error:
        raise InputError(f"the weights {path} cannot be read: {str(error).splitlines()[0]}") from error
    network.eval()


def _format(kind: str) -> dict[str, str]:
    return {"format": f"part_completion {kind} 1"}
