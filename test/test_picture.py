"""Picture-guided completion of the bundled chair, through the pipeline."""

from dataclasses import replace

import numpy as np
import pytest
from cases import frames

from part_completion import Kit, Pipeline, Settings
from part_completion.assembly.kit import KitPart
from part_completion.assembly.picture.reference import Reference
from part_completion.demo import PICTURE_KIT
from part_completion.demo.cell import Cell
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, rigid
from part_completion.synthetic import shapes
from part_completion.synthetic.furniture import generate
from part_completion.training.assembly.pictures import photograph
from part_completion.training.assembly.products import unit_sized

KIT = Kit.load(PICTURE_KIT)
PLACED = 0.02


def from_cloud(cell, kit=KIT, method="both", **settings):
    pipeline = Pipeline(Settings(method=method, **settings), kit)
    pipeline.set_cloud(Mesh.joined(list(cell.placed_meshes().values())).sample(9000, np.random.default_rng(1))[0])
    return pipeline.complete(objects=False).assembly


def errors(cell, assembly):
    return [cell.error(Mesh(part.vertices, part.faces), part.T_world_part) for part in assembly.missing]


@pytest.mark.parametrize("method", ["both", "search"])
def test_it_finds_how_many_parts_are_missing_and_where_they_go(method):
    assembly = from_cloud(cell := Cell(), method=method)
    assert sorted(part.mesh for part in assembly.missing) == ["parts/backrest.stl", "parts/leg.stl"]
    assert max(errors(cell, assembly)) < PLACED
    assert assembly.state == "building" and assembly.next_step.place.sure
    height, width, _ = assembly.debug_image.shape
    assert width == 3 * height and np.array_equal(assembly.debug_image[:, :height], KIT.reference.colour)


def test_a_plainly_shown_part_is_sure_by_default_and_not_past_a_higher_bar():
    assembly = from_cloud(cell := Cell(["leg_1"]))
    assert assembly.state == "building" and errors(cell, assembly)[0] < PLACED / 2
    assert from_cloud(cell, cloud_sure_chance=1).next_step is None


def test_a_noisy_scan_gives_the_same_parts():
    pipeline = Pipeline(Settings(), KIT)
    for frame in frames():
        pipeline.add(frame)
    assembly = pipeline.complete(objects=False).assembly
    assert len(assembly.missing) == 2 and max(errors(Cell(), assembly)) < PLACED


def test_a_scan_is_held_to_the_cameras_bar_and_not_the_clouds():
    pipeline = Pipeline(Settings(sure_chance=1, cloud_sure_chance=0.5), KIT)
    for frame in frames():
        pipeline.add(frame)
    missing = pipeline.complete(objects=False).assembly.missing
    assert max(part.score for part in missing) > 0.5 and not any(part.sure for part in missing)


def test_the_network_alone_comes_near_and_is_never_sure():
    assembly = from_cloud(cell := Cell(["leg_1"]), replace(KIT, missing=1), "network")
    assert errors(cell, assembly)[0] < 0.1
    assert assembly.state == "unsure" and assembly.next_step is None and not assembly.missing[0].sure


def test_a_whole_product_is_finished():
    assembly = from_cloud(Cell([]))
    assert (assembly.state, assembly.missing) == ("finished", ())


def test_copies_of_one_candidate_get_their_own_names_and_places():
    assembly = from_cloud(cell := Cell(["leg_1", "leg_2"]))
    assert sorted(part.name for part in assembly.missing) == ["leg_1", "leg_2"]
    assert max(errors(cell, assembly)) < PLACED
    assert np.linalg.norm(np.subtract(*(part.points.mean(axis=0) for part in assembly.missing))) > 0.2


def test_a_cloud_of_a_product_on_its_side_is_completed():
    cell = Cell(["leg_1"])
    cell.T_world_assembly = rigid(about_z(1.0) @ [[1, 0, 0], [0, 0, -1], [0, 1, 0]], (0.3, 0.1, 0.4))
    assembly = from_cloud(cell)
    assert len(assembly.missing) == 1 and errors(cell, assembly)[0] < PLACED


def test_the_part_is_found_among_a_hundred_candidates():
    sizes = np.random.default_rng(0).uniform([0.08, 0.05, 0.01], [0.7, 0.35, 0.05], (100 - len(KIT.parts), 3))
    boards = [KitPart(f"board_{i}", f"board_{i}", shapes.box((0, 0, 0), size)) for i, size in enumerate(sizes)]
    assembly = from_cloud(cell := Cell(["leg_1"]), replace(KIT, parts=(*boards, *KIT.parts), missing=1))
    assert errors(cell, assembly)[0] < PLACED


def test_copies_in_separate_files_are_each_used_once():
    leg = next(part for part in KIT.parts if part.name == "leg")
    copies = [replace(leg, name=name, file=name, count=1) for name in ("one", "other")]
    kit = replace(KIT, parts=(*copies, *(part for part in KIT.parts if part is not leg)))
    assembly = from_cloud(cell := Cell(["leg_1", "leg_2"]), kit)
    assert sorted(part.name for part in assembly.missing) == ["one", "other"]
    assert max(errors(cell, assembly)) < PLACED


def test_a_cross_under_a_round_table_is_found_but_its_turn_is_not_sure():
    top, column = shapes.cylinder((0, 0, 0.6), (0, 0, 0.66), 0.4, 64), shapes.cylinder((0, 0, 0.06), (0, 0, 0.6), 0.06)
    cross = Mesh.joined([shapes.box((-x, -y, 0), (x, y, 0.06)) for x, y in ((0.33, 0.05), (0.05, 0.33))])
    rng = np.random.default_rng(5)  # a view in which the cross shows
    reference = Reference.of(*photograph(unit_sized([top, column, cross]), rng, free=True)[1:])
    pipeline = Pipeline(Settings(), Kit("table", (KitPart("cross", "cross", cross),), reference, 1))
    pipeline.set_cloud(Mesh.joined([top, column]).sample(9000, rng)[0])
    (found,) = pipeline.complete(objects=False).assembly.missing
    assert np.linalg.norm(found.points.mean(axis=0) - (0, 0, 0.03)) < PLACED
    assert found.score <= 0.5 and not found.sure


def test_a_kit_without_the_needed_part_gives_no_frame():
    kit = replace(KIT, parts=tuple(part for part in KIT.parts if part.name not in ("backrest", "seat", "shelf")))
    assembly = from_cloud(Cell(["seat"]), replace(kit, missing=1), cloud_sure_chance=0.5)
    assert assembly.state == "unsure" and "picture" in assembly.reason
    assert not any(part.sure for part in assembly.missing)


@pytest.mark.parametrize("category", ["table", "chair"])
def test_a_picture_of_another_product_gives_no_frame(category):
    rng = np.random.default_rng(4)
    picture = photograph(unit_sized([generate(category, rng).mesh]), rng, free=True)[1:]
    assembly = from_cloud(
        Cell(["leg_1"]), replace(KIT, reference=Reference.of(*picture), missing=1), cloud_sure_chance=0.5
    )
    assert assembly.state == "unsure" and "picture" in assembly.reason
    assert not any(part.sure for part in assembly.missing)
