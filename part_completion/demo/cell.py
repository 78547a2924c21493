"""The simulated cell: a partly built chair, its other parts on the floor, and a camera on a robot's wrist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from part_completion.assembly.kit import Kit
from part_completion.demo import CAD_KIT
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, inverse, orbit, rigid, transform
from part_completion.results import Array, Frame
from part_completion.synthetic.sensor import film

LEFT_OUT = ("leg_1", "backrest")
TRAY = np.array([0.0, 1.0, 0.0])  # the middle of where the loose parts lie
T_TOOL_CAMERA = rigid(None, (0, -0.06, -0.45))


class Cell:
    """Holds the truth, which only the simulation and its judges may read."""

    def __init__(self, left_out: Sequence[str] = LEFT_OUT, *, lying: bool = False, seed: int = 0) -> None:
        parts = Kit.load(CAD_KIT).parts
        self.meshes = {part.name: part.mesh for part in parts}
        self._places = {part.name: np.asarray(part.T_assembly_part) for part in parts}
        self.T_world_assembly = rigid(about_z(0.3), (0.05, -0.03, 0))
        self.fitted = {name: place for name, place in self._places.items() if name not in left_out}  # T_assembly_part
        self.loose: dict[str, Array] = {}  # T_world_part, lying or held
        self._rng = np.random.default_rng(seed)
        for index, name in enumerate(left_out if lying else ()):
            self.lay(name, TRAY + [0.33 * (index - (len(left_out) - 1) / 2), 0, 0], self._rng.uniform(-0.3, 0.3))

    def poses(self) -> dict[str, Array]:
        """T_world_part of each part in the cell."""
        return {name: self.T_world_assembly @ place for name, place in self.fitted.items()} | self.loose

    def placed_meshes(self) -> dict[str, Mesh]:
        return {name: self.meshes[name].moved(pose) for name, pose in self.poses().items()}

    def lay(self, name: str, spot: Array, yaw: float) -> None:
        """Put a part flat on the floor, with its length along y at a `yaw` of 0."""
        size = np.ptp(self.meshes[name].vertices, axis=0)
        flat = np.eye(3)[np.argsort(size)[[1, 2, 0]]]
        flat[0] *= np.linalg.det(flat)
        self.loose[name] = rigid(about_z(yaw) @ flat, spot + [0, 0, size.min() / 2])

    def fit(self, name: str) -> None:
        """Fasten a loose part to the assembly, exactly where it is."""
        self.fitted[name] = inverse(self.T_world_assembly) @ self.loose.pop(name)

    def film(self, T_world_tool: Array) -> Frame:
        return film(list(self.placed_meshes().values()), T_world_tool @ T_TOOL_CAMERA, self._rng)

    def error(self, mesh: Mesh, T_world_part: Array, *, loose: bool = False) -> float:
        """Metres from the nearest place that lacks a part of this shape; with `loose`, from the nearest that lies."""
        empty = {name: self.T_world_assembly @ place for name, place in self._places.items() if not self._taken(name)}
        corners = transform(T_world_part, mesh.vertices)
        truths = (self.loose if loose else empty).items()
        return min((_apart(corners, transform(pose, self.meshes[n].vertices)) for n, pose in truths), default=np.inf)

    def worst_fit(self) -> float:
        """Metres between the place that is worst filled and the part nearest to it."""
        return max(map(self._gap, self._places))

    def _taken(self, place: str) -> bool:
        return self._gap(place) < 0.02

    def _gap(self, place: str) -> float:
        wanted = transform(self._places[place], self.meshes[place].vertices)
        return min(_apart(wanted, transform(pose, self.meshes[name].vertices)) for name, pose in self.fitted.items())


def looking(target: Array | Sequence[float], distance: float, yaw: float, pitch: float) -> Array:
    """The T_world_tool at which the wrist camera looks at `target`."""
    return orbit(target, distance, yaw, pitch) @ inverse(T_TOOL_CAMERA)


def around_chair(views: int) -> list[Array]:
    """Tool poses on a circle, high and low by turns."""
    yaws = np.linspace(0, 2 * np.pi, views, endpoint=False)
    return [looking((0, 0, 0.45), 1.45, yaw, 0.55 if index % 2 else 0.15) for index, yaw in enumerate(yaws)]


def over_tray() -> list[Array]:
    return [looking(TRAY, 1.1, yaw, 1.0) for yaw in (0.5, 1.6, 2.7)]


def _apart(a: Array, b: Array) -> float:
    """Hausdorff's distance between corners, to which a part's symmetric poses are all one."""
    distances = cdist(a, b)
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))
