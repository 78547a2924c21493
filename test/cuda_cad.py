"""The kernels of CAD registration, on CUDA against the CPU."""

from dataclasses import replace

import numpy as np

from part_completion.assembly.fitting.settling import Table
from part_completion.assembly.fitting.voting import Ballot
from part_completion.assembly.model import Model
from part_completion.assembly.views import Views
from part_completion.geometry.clouds import Surface
from part_completion.geometry.poses import about_z, rigid
from part_completion.geometry.raster import pinhole
from part_completion.geometry.triangles import Triangles
from part_completion.results import Frame
from part_completion.scene.sightings import Keyframe, Sightings
from part_completion.synthetic.shapes import box

MESHES = [box((0, 0, 0), (0.6, 0.05, 0.02)), box((0, 0, 0.02), (0.05, 0.05, 0.08))]
POINTS = np.random.default_rng(0).uniform(-0.1, 0.3, (40, 3))


def assert_alike(work):
    for on_cpu, on_cuda in zip(work("cpu"), work("cuda"), strict=True):
        assert np.any(on_cpu) and np.allclose(on_cpu, on_cuda, atol=1e-6)


def check_rays_and_distances():
    def work(device):
        triangles, rays = Triangles(MESHES, device), (POINTS, (0.03, 0.02, 0.01) - POINTS)
        return *triangles.cast(*rays), triangles.cast_each(*rays), triangles.nearest(POINTS, 1)[0]

    assert_alike(work)


def check_looking():
    frame = Frame(np.random.default_rng(0).uniform(1, 2, (12, 16)).astype(np.float32), pinhole(16, 12, 10.0))
    assert_alike(
        lambda device: vars(
            Views(Sightings((replace(Keyframe.of(frame), device=device),), device)).look(POINTS)
        ).values()
    )


def check_voting_and_settling():
    model = Model(MESHES, "cpu")
    model.samples = model.samples[:60]
    scan = Surface(model.samples.points[:20], model.samples.normals[:20], np.zeros((20, 3)), np.zeros(20))
    nudged = rigid(about_z(0.02), (0.004, 0, 0.003))[None]

    def work(device):
        model.device = device
        table = Table(model)
        votes = Ballot(model).vote(scan, np.eye(3)[None], 2)
        return votes, table.settle(nudged, scan, (1.0, 0.5)), table.explained(nudged, scan, np.ones(20), 0.01)

    assert_alike(work)
