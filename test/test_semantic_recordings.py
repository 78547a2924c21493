"""Real sensors. No recording here was trained on."""

import numpy as np
import pytest

from part_completion import Settings
from part_completion.evaluation.replay import Replay

BASES = {"leg", "star_base", "surface_base"}


def objects_in(source):
    *_, result = Replay(source, None, Settings(device="cpu"), print).results()
    return [each for each in result.objects if each.score >= 0.5]


def heights(chair, labels):
    points = np.vstack([part.points for part in chair.parts if part.label in labels])
    return (points - chair.T_world_object[:3, 3]) @ chair.T_world_object[:3, 2]


def at(objects, place, reach):
    return [each for each in objects if np.linalg.norm(each.box.T_world_box[:3, 3] - place) < reach]


def assert_is_a_chair(found):
    assert found.category == "chair"
    base, seat, back = (np.median(heights(found, labels)) for labels in (BASES, {"seat"}, {"back"}))
    assert base < seat < back and 0.25 < seat < 0.6


@pytest.mark.parametrize("name", ["office_chair", "office_chair.pcd", "rocking_chair"])
def test_the_chair_is_found_with_its_seat_back_and_base(shared, name):
    chairs = [each for each in objects_in(shared / "data" / "recordings" / name) if each.category == "chair"]
    assert_is_a_chair(max(chairs, key=lambda each: each.score))
