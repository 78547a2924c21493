"""Write the two bundled kits: one chair of our own, as a CAD assembly and as a picture with candidate parts."""

import numpy as np
import trimesh
from PIL import Image

from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import orbit, rigid
from part_completion.synthetic.sensor import film
from part_completion.synthetic.shapes import box

SIZES = {
    "seat": (0.42, 0.42, 0.035),
    "leg": (0.045, 0.045, 0.415),
    "post": (0.035, 0.045, 0.46),
    "backrest": (0.024, 0.33, 0.16),
    "rail": (0.024, 0.33, 0.06),
}
DECOYS = {"short_leg": (0.045, 0.045, 0.28), "shelf": (0.018, 0.26, 0.36), "batten": (0.02, 0.03, 0.52)}
CENTRES = {
    "seat": (0, 0, 0.4325),
    "leg_1": (0.1875, 0.1875, 0.2075),
    "leg_2": (0.1875, -0.1875, 0.2075),
    "leg_3": (-0.1875, 0.1875, 0.2075),
    "leg_4": (-0.1875, -0.1875, 0.2075),
    "post_1": (-0.1925, 0.1875, 0.68),
    "post_2": (-0.1925, -0.1875, 0.68),
    "rail": (-0.1925, 0, 0.61),
    "backrest": (-0.1925, 0, 0.83),
}


def main() -> None:
    shapes = {name: box(-np.array(size) / 2, np.array(size) / 2) for name, size in (SIZES | DECOYS).items()}
    solids = {name: trimesh.Trimesh(mesh.vertices, mesh.faces) for name, mesh in shapes.items()}
    assembly, placed = trimesh.Scene(), list[Mesh]()
    for name, centre in CENTRES.items():
        shape = name.partition("_")[0]
        assembly.geometry[shape] = solids[shape]
        assembly.graph.update(name, matrix=rigid(None, centre), geometry=shape)
        placed.append(shapes[shape].moved(rigid(None, centre)))
    CAD_KIT.mkdir(parents=True, exist_ok=True)
    assembly.export(CAD_KIT / "assembly.glb")

    (PICTURE_KIT / "parts").mkdir(parents=True, exist_ok=True)
    for name, solid in solids.items():
        solid.export(PICTURE_KIT / "parts" / f"{name}.stl")
    (PICTURE_KIT / "kit.yaml").write_text("units: m\nparts:\n  leg: {count: 4}\n  post: {count: 2}\n")
    view = film(placed, orbit((0, 0, 0.45), 1.7, 0.55, 0.35), np.random.default_rng(0), floor=False, noise=0)
    Image.fromarray(np.where(view.depth[..., None] > 0, view.colour, 255)).save(PICTURE_KIT / "reference.png")


if __name__ == "__main__":
    main()
