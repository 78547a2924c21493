"""Real sensors. No recording here was trained on."""

import numpy as np
import pytest

from part_completion import Settings
from part_completion.evaluation.replay import Replay
from part_completion.geometry.poses import transform
from part_completion.messages.bags import read_frames

BASES = {"leg", "star_base", "surface_base"}


def objects_in(source):
    *_, result = Replay(source, None, Settings(device="cpu"), print).results()
    return [each for each in result.objects if each.score >= 0.5]


def heights(chair, labels):
    points = np.vstack([part.points for part in chair.parts if part.label in labels])
    return (points - chair.T_world_object[:3, 3]) @ chair.T_world_object[:3, 2]


def at(objects, frame, u, v):
    """The object that a pixel shows."""
    point = transform(frame.T_world_camera, np.linalg.solve(frame.intrinsics, [u, v, 1]) * frame.depth[v, u])
    gaps = [np.linalg.norm(each.points - point, axis=1).min() for each in objects]
    assert min(gaps) < 0.1
    return objects[np.argmin(gaps)]


def assert_is_a_chair(found):
    assert found.category == "chair"
    base, seat, back = (np.median(heights(found, labels)) for labels in (BASES, {"seat"}, {"back"}))
    assert base < seat < back and 0.25 < seat < 0.6


@pytest.mark.parametrize("name", ["office_chair", "office_chair.pcd", "rocking_chair"])
def test_the_chair_is_found_with_its_seat_back_and_base(shared, name):
    chairs = [each for each in objects_in(shared / "data" / "recordings" / name) if each.category == "chair"]
    assert_is_a_chair(max(chairs, key=lambda each: each.score))


def test_a_carton_is_no_chair_table_or_bed(shared):
    found = objects_in(shared / "data" / "recordings" / "cardboard_box")
    assert not {each.category for each in found} & {"chair", "table", "bed"}


def test_the_armchair_the_table_and_a_dining_chair_are_separate_and_named(shared):
    source = shared / "data" / "recordings" / "living_room"
    objects, first = objects_in(source), next(iter(read_frames(source)))
    # Model-labelled pixels of the first frame.
    armchair, table, dining_chair = (at(objects, first, *pixel) for pixel in ((165, 180), (520, 300), (230, 290)))
    assert len({armchair.id, table.id, dining_chair.id}) == 3 and table.category == "table"
    assert_is_a_chair(armchair)
    assert_is_a_chair(dining_chair)


def test_real_cut_outs_are_named(shared):
    cases = sorted((shared / "data" / "scans" / "cases").iterdir())
    assert [objects_in(case / "bag")[0].category for case in cases] == ["chair", "table", "bin"]
