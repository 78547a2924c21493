"""The figures of `evaluate`, on answers whose faults are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from rooms import chair, placed, table

from part_completion.evaluation.assembly_scores import score_assembly
from part_completion.evaluation.object_scores import Detection, mean_average_precision, score_objects
from part_completion.evaluation.report import Requirement
from part_completion.evaluation.truth import TrueObject, TruePart, Truth
from part_completion.geometry.poses import about_z, rigid
from part_completion.results import AssemblyResult, Box, InputError, LoosePart, MissingPart, ObjectPart, SceneObject
from part_completion.synthetic.shapes import box

TOP, LEG = box((-0.5, -0.3, 0.5), (0.5, 0.3, 0.54)), box((-0.02, -0.02, 0), (0.02, 0.02, 0.5))
CORNERS = [rigid(None, (x, y, 0)) for x in (-0.45, 0.45) for y in (-0.25, 0.25)]
BOX = Box(np.eye(4), np.ones(3))


def lacking(*corners):
    missing = tuple(TruePart(f"leg_{i}", LEG.moved(CORNERS[i]), CORNERS[i]) for i in corners)
    return Truth(missing, (TOP, *(LEG.moved(pose) for i, pose in enumerate(CORNERS) if i not in corners)))


def answer(*poses, mesh=LEG, sure=True, loose=()):
    parts = [
        MissingPart(f"part_{i}", "a.ply", pose, sure, 1.0, BOX, mesh.vertices, mesh.faces, mesh.vertices)
        for i, pose in enumerate(poses)
    ]
    lying = [LoosePart(f"part_{i}", "a.ply", pose, 1.0, BOX, 0) for i, pose in enumerate(loose)]
    return AssemblyResult("table", "building", "", 0, np.eye(4), tuple(parts), loose=tuple(lying))


def figures(given, truth, cad=True):
    return {name: np.mean(values) for name, values in score_assembly(given, truth, cad)[0].items() if values}


def test_a_part_8_mm_off_is_placed_for_a_picture_and_a_false_frame_for_cad():
    shifted = answer(CORNERS[0] @ rigid(None, (0.008, 0, 0)))
    by_picture, by_cad = (figures(shifted, lacking(0), cad) for cad in (False, True))
    assert [by_picture[name] for name in ("PA", "MA", "placed", "solved", "sure_recall")] == [100] * 5
    assert [by_cad[name] for name in ("PA", "placed", "sure_precision", "false_frames")] == [100, 0, 0, 1]
    assert by_cad["median_mm"] == pytest.approx(8, abs=0.01) == by_cad["median_offset_mm"]


def test_a_turn_counts_only_as_far_as_it_changes_the_part():
    turned = answer(CORNERS[0] @ rigid(about_z(np.radians(93))))
    assert figures(turned, lacking(0))["median_degrees"] == pytest.approx(3, abs=0.1)


def test_every_equal_completion_of_a_symmetric_assembly_is_right():
    opposite = answer(CORNERS[3])
    alone = Truth(lacking(0).missing, (TOP,))
    assert figures(opposite, alone)["placed"] == 100 and figures(opposite, lacking(0))["placed"] == 0


def test_parts_are_paired_by_place_and_an_absent_or_a_spare_one_counts():
    assert figures(answer(CORNERS[1], CORNERS[0]), lacking(0, 1))["solved"] == 100
    short, spare = figures(answer(CORNERS[1]), lacking(0, 1)), figures(answer(*CORNERS[:2]), lacking(0))
    assert (short["PA"], short["MA"], short["solved"], short["false_frames"]) == (50, 50, 0, 0)
    assert (spare["placed"], spare["sure_precision"], spare["solved"], spare["false_frames"]) == (100, 50, 0, 1)


def test_an_unsure_guess_is_no_false_frame_and_a_wrong_shape_is_no_match():
    found = figures(answer(np.eye(4), mesh=TOP, sure=False), lacking(0))
    assert (found["MA"], found["PA"], found["false_frames"]) == (0, 0, 0) and "sure_precision" not in found
    assert figures(None, lacking(0))["median_mm"] == 10_000


@pytest.mark.parametrize(("metres", "share"), [(0.009, 100), (0.011, 0)])
def test_a_loose_part_is_found_within_10_mm(metres, share):
    lies = rigid(None, (2, 0, 0))
    truth = replace(lacking(0), loose=(TruePart("leg_0", LEG.moved(lies), lies),))
    found = figures(answer(CORNERS[0], loose=[lies @ rigid(None, (metres, 0, 0))]), truth)
    assert (found["found"], found["found_precision"], found["false_frames"]) == (share, share, share == 0)


def detected(category, points, score=0.9):
    part = ObjectPart("all", "all", score, BOX, points, np.ones(len(points), bool), np.zeros(points.shape, np.uint8))
    return SceneObject(1, category, score, np.eye(4), BOX, (part,), 0)


def test_a_hit_needs_the_category_and_the_overlap():
    seat, desk = (mesh.sample(60_000, np.random.default_rng(0))[0] for mesh in (chair(), placed(table(), x=3)))
    truths = [TrueObject("chair", seat, np.eye(4)), TrueObject("table", desk, np.eye(4))]
    objects = [detected("chair", seat), detected("bed", desk, 0.8), detected("table", desk[desk[:, 2] < 0.3], 0.7)]
    samples, detections = score_objects(objects, truths)
    assert samples == {"IoU": [100, 100], "category": [100, 0], "object_precision": [100, 0, 0]}
    assert mean_average_precision(detections, ["chair", "table"]) == 50


def test_average_precision_follows_the_ranking():
    ranked = [Detection("chair", 0.9, False), Detection("chair", 0.8, True), Detection("chair", 0.7, True)]
    assert mean_average_precision(ranked, ["chair"] * 3) == pytest.approx(100 * (1 / 2 + 2 / 3) / 3)


def test_a_figure_that_was_not_measured_meets_no_requirement():
    assert Requirement.parse("PA >= 90").breach({"PA": 90.0}) == ""
    assert Requirement.parse("CCD<=.5").breach({"CCD": 0.6}) == "CCD is 0.6, and must be <= 0.5"
    assert "not measured" in Requirement.parse("false_frames<=0").breach({})
    with pytest.raises(InputError, match="the figures are"):
        Requirement.parse("pa>90")
