"""Small filmed scenes for the tests of the map and of detection."""

from dataclasses import replace

import numpy as np

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, orbit, rigid
from part_completion.geometry.raster import pinhole
from part_completion.scene.map import SceneMap
from part_completion.synthetic.sensor import film
from part_completion.synthetic.shapes import box

PERIOD = 33_000_000


def shot(meshes, pose, seed=0, **options):
    rng = np.random.default_rng(seed)
    return film(meshes, pose, rng, intrinsics=pinhole(320, 240, 285.0), shape=(240, 320), **options)


def sweep(meshes, target=(0, 0, 0.3), distance=2.0, yaws=(0, 0.5, 1, 1.5), pitch=0.6, **options):
    return [shot(meshes, orbit(target, distance, yaw, pitch), seed, **options) for seed, yaw in enumerate(yaws)]


def stream(scene_map, frames, period=PERIOD):
    """Add frames, stamped to follow the map's last, and take a snapshot."""
    start = scene_map.snapshot().stamp
    for number, frame in enumerate(frames, 1):
        scene_map.add(replace(frame, stamp=start + number * period))
    return scene_map.snapshot()


def new_map():
    return SceneMap(0.015, 6.0, "cpu")


def fused(frames):
    return stream(new_map(), frames)


def placed(mesh, x=0.0, y=0.0, z=0.0, yaw=0.0):
    return mesh.moved(rigid(about_z(yaw), (x, y, z)))


def table(length=1.2, width=0.8, height=0.75):
    x, y, leg = length / 2, width / 2, height / 15
    corners = [(i * (x - leg), j * (y - leg)) for i in (-1, 1) for j in (-1, 1)]
    legs = [box((a - leg / 2, b - leg / 2, 0), (a + leg / 2, b + leg / 2, 0.96 * height)) for a, b in corners]
    return Mesh.joined([box((-x, -y, 0.96 * height), (x, y, height)), *legs])


def chair():
    """It faces +x, and its back's front is at x = -0.19."""
    return Mesh.joined([table(0.44, 0.44, 0.45), box((-0.22, -0.22, 0.45), (-0.19, 0.22, 0.95))])


def within(points, low, high):
    return ((np.asarray(low) <= points) & (points <= np.asarray(high))).all(axis=1)
