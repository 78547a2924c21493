"""Has PyTorch3D render and measure, in a Python of its own: it has no build for a current torch."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

SIDE = 224


def ask_pytorch3d(python: str, parts: list, focal: float, clouds: np.ndarray) -> dict:
    """The `depths` of parts given as (F, 3, 3) corners in a centred camera's frame, and the `seconds` that each took.

    Also the `chamfer` distance between two clouds, and the `chamfer_seconds`.
    """
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "exchange.npz")
        np.savez(file, corners=np.vstack(parts), faces=[len(part) for part in parts], focal=focal, clouds=clouds)
        subprocess.run([python, "-I", __file__, file], check=True)
        return dict(np.load(file))


def answer(file: str) -> None:
    import torch
    from pytorch3d.loss import chamfer_distance
    from pytorch3d.renderer import MeshRasterizer, PerspectiveCameras, RasterizationSettings
    from pytorch3d.structures import Meshes

    given, depths, seconds = np.load(file), [], []
    camera = PerspectiveCameras(focal_length=float(given["focal"]) / (SIDE / 2))
    rasteriser = MeshRasterizer(camera, RasterizationSettings(SIDE, perspective_correct=True))
    for corners in torch.tensor(given["corners"] * [-1, -1, 1]).float().split(given["faces"].tolist()):  # x left, y up
        start, mesh = perf_counter(), Meshes([corners.reshape(-1, 3)], [torch.arange(3 * len(corners)).reshape(-1, 3)])
        depths.append(rasteriser(mesh).zbuf[0, ..., 0].clamp(min=0).numpy())
        seconds.append(perf_counter() - start)
    clouds, start = torch.tensor(given["clouds"]).float(), perf_counter()
    chamfer = float(chamfer_distance(clouds[:1], clouds[1:])[0])
    np.savez(file, depths=depths, seconds=seconds, chamfer=chamfer, chamfer_seconds=perf_counter() - start)


if __name__ == "__main__":
    answer(sys.argv[1])
