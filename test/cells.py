"""The bundled chair, or any kit, in front of a pipeline."""

from dataclasses import replace

import numpy as np

from part_completion import Kit, Pipeline
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import T_TOOL_CAMERA, around_chair, looking
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit
from part_completion.settings import Settings
from part_completion.synthetic.sensor import film

FRONT = looking((0, 0, 0.45), 1.45, 0.9, 0.3)


class Watch:
    """Shows a cell to a pipeline, a frame each `period` seconds."""

    def __init__(self, cell, kit=CAD_KIT, period=0.1, seed=0, **settings):
        self.cell, self.period, self.stamp, self.rng = cell, period, 0, np.random.default_rng(seed)
        kit = kit if isinstance(kit, Kit) else Kit.load(kit)
        self.pipeline = Pipeline(Settings(device="cpu", **settings), kit)

    def show(self, tool, others=(), spoil=None, excluded=()):
        """Returns what tracking alone makes of it. `spoil` edits the depth in place."""
        frame = film([*self.cell.placed_meshes().values(), *others], tool @ T_TOOL_CAMERA, self.rng)
        if spoil:
            spoil(frame)
        self.stamp += int(self.period * 1e9)
        self.pipeline.add(replace(frame, stamp=self.stamp, excluded=excluded))
        return self.pipeline.assembly

    def sweep(self, tools=None, **options):
        for tool in tools or around_chair(6):
            self.show(tool, **options)
        return self.search()

    def search(self):
        return self.pipeline.complete(objects=False).assembly

    def errors(self, result):
        """Metres by which each sure part misses a place that is empty."""
        return {p.name: self.cell.error(Mesh(p.vertices, p.faces), p.T_world_part) for p in result.missing if p.sure}


def filmed(kit, meshes, pitches=(0.5, 0.9), views=8, seed=0, floor=True):
    """The answer after a circle around `meshes`, which are in the world."""
    points, rng = Mesh.joined(meshes).vertices, np.random.default_rng(seed)
    centre, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.linalg.norm(np.ptp(points, axis=0))
    pipeline = Pipeline(Settings(device="cpu"), kit)
    for index in range(views):
        camera = orbit(centre, max(1.3 * size, 0.3), 0.3 + 6.28 * index / views, pitches[index % len(pitches)])
        pipeline.add(film(meshes, camera, rng, stamp=index * 10**8, floor=floor))
    return pipeline.complete(objects=False).assembly
