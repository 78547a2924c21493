"""Tells an assembly robot what it cannot see."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from part_completion.assembly.kit import Kit
    from part_completion.pipeline import Pipeline
    from part_completion.results import (
        AssemblyResult,
        Box,
        Frame,
        InputError,
        MissingPart,
        ObjectPart,
        Result,
        SceneObject,
    )
    from part_completion.settings import Settings

__all__ = [
    "AssemblyResult",
    "Box",
    "Frame",
    "InputError",
    "Kit",
    "MissingPart",
    "ObjectPart",
    "Pipeline",
    "Result",
    "SceneObject",
    "Settings",
]
_MODULES = {"Kit": "assembly.kit", "Pipeline": "pipeline", "Settings": "settings"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` and the launch file do not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'results')}"), name)
