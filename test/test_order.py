"""Which part comes next, and from where."""

from dataclasses import replace

import numpy as np
import pytest
from cells import Watch

from part_completion import Kit
from part_completion.assembly.model import Model
from part_completion.assembly.order import Planner
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import Cell
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.symmetry import ROUND, symmetries
from part_completion.geometry.triangles import Triangles
from part_completion.synthetic.shapes import box

WALLS = [((0, 0, 0), (4, 3, 0.1)), ((0, 0, 0), (0.1, 3, 2)), ((3.9, 0, 0), (4, 3, 2))]
WALLS += [((0, 0, 0), (4, 0.1, 2)), ((0, 2.9, 0), (4, 3, 2))]
CASE, LID, CELL, CAP = range(4)


def solid(*boxes):
    return Mesh.joined([box(0.1 * np.array(low), 0.1 * np.array(high)) for low, high in boxes])


def battery_box(first=()):
    """The lid is larger than what it would shut out, and the cap touches only the cell."""
    meshes = [solid(*WALLS), solid(((0, 0, 2), (4, 3, 2.1))), solid(((1, 1, 0.1), (2, 2, 0.6)))]
    model = Model([*meshes, solid(((0.5, 0.5, 0.6), (2.5, 2.5, 0.8)))], "cpu")
    return model, Planner(model, first)


def step(model, planner, present, turned=1):
    built = np.isin(range(4), present)
    up = turned * model.T_model_source[:3, 2]
    found = planner.next_step(planner.order(built, ~built), built, ~built, up, 0.105)
    return found and (found[0], found[1] @ model.T_model_source[:3, :3])


def test_a_part_touches_what_is_built_and_shuts_no_other_out():
    model, planner = battery_box()
    assert planner.order(model.only(CASE), ~model.only(CASE)) == [CELL, CAP, LID]
    part, shift = step(model, planner, [CASE])
    assert part == CELL and np.allclose(shift[:2], 0, atol=1e-6) and shift[2] > 0.02


def test_there_is_no_step_into_a_closed_box_or_up_through_the_floor():
    model, planner = battery_box()
    assert step(model, planner, [CASE, LID]) is None and step(model, planner, [CASE, CELL, CAP], turned=-1)[1][
        2
    ] == pytest.approx(0, abs=1e-6)
    assert planner.shut_out([CASE, LID, CELL, CAP]) == [CELL, CAP]


def test_the_kits_order_overrides_the_choice():
    assert step(*battery_box([LID]), [CASE])[0] == LID
    result = Watch(Cell(), replace(Kit.load(CAD_KIT), order=("leg_2", "leg_1"))).sweep()
    assert [part.name for part in result.missing] == ["leg_1", "backrest"] and result.next_step.place.name == "leg_1"


@pytest.mark.parametrize("left_out", ["leg_1", "rail", "post_1"])
def test_the_way_from_approach_to_place_is_clear_of_the_assembly_and_the_floor(left_out):
    watch = Watch(Cell((left_out,)))
    found, built = watch.sweep().next_step, Triangles(list(watch.cell.placed_meshes().values()))
    shift = (found.T_world_approach - found.place.T_world_part)[:3, 3]
    centre = found.place.points.mean(axis=0)
    inside = found.place.points + 0.002 * np.sign(centre - found.place.points)
    inside = centre + 0.95 * (inside - centre)
    assert (built.cast(inside, np.tile(shift, (len(inside), 1)), 1.0)[1] < 0).all()
    start = found.place.points + shift
    assert built.nearest(start, 1)[0].min() > 0.02 and start[:, 2].min() > -0.002


def test_symmetries_of_a_cube_a_bar_a_rod_and_a_bracket():
    import trimesh

    rod = trimesh.creation.cylinder(0.01, 0.2, sections=48)
    shapes = [solid(((0, 0, 0), size)) for size in ((1, 1, 1), (1, 1, 3), (1, 2, 3))]
    shapes += [Mesh(rod.vertices, rod.faces), solid(((0, 0, 0), (3, 1, 1)), ((0, 1, 0), (1, 2, 1)))]
    counts = [len(symmetries(shape, 0.0003)) for shape in shapes]
    assert counts[:3] == [24, 8, 4] and counts[3] >= ROUND and counts[4] == 1
