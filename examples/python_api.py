"""Find what a chair lacks, without ROS. The simulated cell stands in for your camera."""

import numpy as np

from part_completion import Frame, Kit, Pipeline
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import Cell, around_chair

pipeline = Pipeline(kit=Kit.load(CAD_KIT))
cell = Cell(left_out=["backrest"])
for second, T_world_tool in enumerate(around_chair(views=8)):
    shot = cell.film(T_world_tool)
    pipeline.add(Frame(shot.depth, shot.intrinsics, shot.T_world_camera, stamp=second * 10**9))

result = pipeline.complete()
for whole in result.objects:
    print(whole.name, "is a", whole.category, "with", [part.name for part in whole.parts])
for part in result.assembly.missing:
    if part.sure:
        print(part.name, "belongs at", np.round(part.T_world_part[:3, 3], 3))
