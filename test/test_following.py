"""The work changes, and the results follow it."""

from dataclasses import replace

import numpy as np
import pytest
from cells import FRONT, Watch

from part_completion import Kit
from part_completion.demo import CAD_KIT, PICTURE_KIT
from part_completion.demo.cell import TRAY, Cell, around_chair, looking, over_tray
from part_completion.geometry.poses import about_z, inverse, rigid
from part_completion.geometry.raster import render_mesh
from part_completion.results import Box
from part_completion.synthetic.shapes import box

AWAY = looking((3, 3, 0), 1.0, 3.9, 0.9)


def names(parts):
    return [part.name for part in parts]


def started(left_out=("leg_1", "backrest"), lying=False, **options):
    watch = Watch(Cell(left_out, lying=lying), **options)
    result = watch.sweep(around_chair(6) + (over_tray() if lying else []))
    assert result.state == "building", result.reason
    return watch, result


def fit(watch, name):
    watch.cell.loose.pop(name, None)
    watch.cell.fitted[name] = Cell(()).fitted[name]


def test_an_assembly_that_stands_still_keeps_its_pose_and_is_seen_in_each_frame():
    watch, first = started()
    for tool in around_chair(5):
        result = watch.show(tool)
        assert np.array_equal(result.T_world_assembly, first.T_world_assembly) and result.stamp == watch.stamp


def test_a_slow_push_is_followed_frame_by_frame_without_a_search():
    watch, _ = started(period=1 / 30)
    for _ in range(15):
        watch.cell.T_world_assembly = rigid(about_z(0.008), (0.005, -0.003, 0)) @ watch.cell.T_world_assembly
        errors = watch.errors(watch.show(FRONT))
        assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.005


@pytest.mark.parametrize("shift", [0.012, 0.04, 0.3])
def test_after_a_jump_no_frame_leaves_a_wrong_pose_and_the_new_one_is_found(shift):
    watch, _ = started()
    watch.cell.T_world_assembly = rigid(about_z(shift), (shift, 0, 0)) @ watch.cell.T_world_assembly
    for tool in around_chair(6):
        assert max(watch.errors(watch.show(tool)).values(), default=0) < 0.005
        assert max(watch.errors(result := watch.search()).values(), default=0) < 0.005
    assert watch.errors(result).keys() == {"leg_1", "backrest"}


@pytest.mark.parametrize("shift", [0.012, 0.04, 0.3])
def test_a_recording_in_which_it_was_moved_gives_its_last_place(shift):
    watch = Watch(Cell())
    for tool in around_chair(7):
        watch.show(tool)
    watch.cell.T_world_assembly = rigid(None, (shift, 0, 0)) @ watch.cell.T_world_assembly
    errors = watch.errors(watch.sweep(around_chair(5)))
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.003


def test_out_of_view_it_stays_with_its_stamp_and_comes_back_turned():
    watch, first = started()
    unseen = watch.show(AWAY)
    assert names(unseen.missing) == names(first.missing) and unseen.stamp == first.stamp < watch.stamp
    watch.cell.T_world_assembly = rigid(about_z(2.0)) @ watch.cell.T_world_assembly
    errors = watch.errors(watch.sweep())
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.003


def test_unseen_for_max_age_it_goes():
    watch, _ = started(period=1, max_age=8)
    for _ in range(9):
        result = watch.show(AWAY)
    assert result.state == "searching" and not result.missing and not watch.search().missing
    assert watch.sweep().state == "building"


def test_a_fitted_part_leaves_the_list_at_once_and_one_taken_off_returns():
    watch, first = started()
    assert first.next_step.place.name == "backrest"
    fit(watch, "backrest")
    result = watch.show(FRONT)
    assert names(result.missing) == ["leg_1"] and result.next_step.place.name == "leg_1"
    fit(watch, "leg_1")
    assert watch.show(FRONT).state == "finished"
    del watch.cell.fitted["rail"]
    errors = watch.errors(watch.sweep([FRONT] * 5))
    assert errors.keys() == {"rail"} and errors["rail"] < 0.003


def test_a_part_held_at_its_place_is_neither_fitted_nor_loose_until_let_go():
    watch, first = started(("backrest",), lying=True)
    assert names(first.loose) == ["backrest"]
    place = first.missing[0].T_world_part
    gripper = (Box(watch.cell.loose["backrest"], np.array([0.1, 0.1, 0.1])),)
    assert not watch.sweep(over_tray(), excluded=gripper).loose
    fit(watch, "backrest")
    result = watch.sweep([FRONT] * 3, excluded=(Box(place, np.array([0.1, 0.1, 0.1])),))
    assert names(result.missing) == ["backrest"] and not result.loose
    assert watch.show(FRONT).state == "finished"


@pytest.mark.parametrize("tracked", [False, True])
def test_a_hand_in_a_place_is_no_part(tracked):
    watch = started()[0] if tracked else Watch(Cell())
    hand = box((-0.05, -0.06, -0.09), (0.02, 0.06, 0.3)).moved(Cell(()).poses()["backrest"])
    result = watch.sweep(others=[hand])
    assert result.part_states.get("backrest") != "present" and result.state != "finished"
    assert watch.errors(watch.sweep()).keys() == {"leg_1", "backrest"}


def test_a_loose_part_is_withdrawn_when_it_is_taken_and_found_where_it_falls():
    watch, first = started(("rail",), lying=True)
    assert first.next_step.pick.name == "rail"
    assert watch.show(AWAY).loose[0].stamp == first.loose[0].stamp
    watch.cell.lay("rail", TRAY + [0.2, 0.1, 0], 1.0)
    assert not watch.show(over_tray()[0]).loose
    (part,) = watch.sweep(over_tray()).loose
    assert watch.cell.error(watch.cell.meshes["rail"], part.T_world_part, loose=True) < 0.003


@pytest.mark.parametrize("tray", [0, 0.05])
def test_equal_parts_that_lie_side_by_side_are_each_found_and_a_fitted_one_is_not(tray):
    watch = Watch(Cell(("leg_1", "leg_2", "rail")))
    for name, across in (("leg_1", -0.075), ("leg_2", 0), ("rail", 0.085)):
        watch.cell.lay(name, TRAY + [across, 0, tray], 0)
    others = [box(TRAY - [0.3, 0.3, 0.001], TRAY + [0.3, 0.3, tray])]
    result = watch.sweep(around_chair(6) + over_tray(), others=others)
    assert sorted(names(result.loose)) == ["leg_1", "leg_2", "rail"]
    for part in result.loose:
        assert watch.cell.error(watch.cell.meshes[part.name], part.T_world_part, loose=True) < 0.003


def test_a_symmetric_assembly_and_its_loose_part_keep_their_names_and_turns():
    left_out = ("post_1", "post_2", "rail", "backrest")
    watch = Watch(Cell(left_out), period=1)
    watch.cell.lay("rail", TRAY, 0.2)
    first = watch.sweep(around_chair(6) + over_tray())
    assert first.state == "building" and set(names(first.missing)) == set(left_out)
    moved = rigid(about_z(0.3), (0.1, 0, 0))
    watch.cell.T_world_assembly = moved @ watch.cell.T_world_assembly
    for _ in range(2):
        result = watch.sweep(around_chair(5) + over_tray())
        assert np.allclose(inverse(moved @ first.T_world_assembly) @ result.T_world_assembly, np.eye(4), atol=0.01)
        assert np.allclose(result.loose[0].T_world_part, first.loose[0].T_world_part, atol=0.02)


def spoiling(cell, name, value):
    def spoil(frame):
        own = render_mesh(cell.placed_meshes()[name], frame.T_world_camera, frame.intrinsics, frame.depth.shape)[0]
        shown = (own > 0) & (np.abs(frame.depth - own) < 0.03)
        frame.depth[shown] = value(frame.depth[shown])

    return spoil


def test_a_part_that_returns_no_depth_is_unknown():
    watch = Watch(Cell(("leg_1",)))
    result = watch.sweep(spoil=spoiling(watch.cell, "rail", lambda depth: 0))
    assert result.part_states["rail"] == "unknown" and names(result.missing) == ["leg_1"]


@pytest.mark.parametrize("period", [1 / 30, 2])
@pytest.mark.parametrize("otherwise", [lambda depth: depth, lambda depth: 0])
def test_a_part_that_reads_too_deep_in_some_frames_is_never_missing(period, otherwise):
    watch = Watch(Cell(("leg_1",)), period=period)
    usual, deep = (spoiling(watch.cell, "backrest", each) for each in (otherwise, lambda depth: depth + 0.4))
    watch.sweep(spoil=usual)
    for index, tool in enumerate(around_chair(5)):
        tracked = watch.show(tool, spoil=usual if index % 2 else deep)
        assert tracked.part_states["backrest"] != "missing" != watch.search().part_states["backrest"]


@pytest.mark.parametrize("workspace", ["", "-1 0.4 0 0 1.2 1"])
def test_of_two_equal_assemblies_the_nearer_or_the_one_in_the_workspace_is_followed(workspace):
    watch, other = Watch(Cell(("backrest",)), period=1, workspace=workspace), Cell(("leg_1", "rail"))
    other.T_world_assembly = rigid(about_z(0.5), (-0.5, 0.75, 0))
    tools = [looking((-0.15, 0.3, 0.45), 2.0, yaw, 0.35) for yaw in (-1.3, -0.8, -0.3, 0.2)]
    for _ in range(2):
        result = watch.sweep(tools, others=other.placed_meshes().values())
        errors = Watch(other).errors(result) if workspace else watch.errors(result)
        assert errors.keys() == ({"leg_1", "rail"} if workspace else {"backrest"}) and max(errors.values()) < 0.005
        assert not result.loose


def test_a_loose_part_alone_is_not_the_assembly():
    watch = Watch(Cell(("backrest",), lying=True))
    fitted, watch.cell.fitted = watch.cell.fitted, {}
    result = watch.sweep(over_tray())
    assert result.state == "searching" and "loose part" in result.reason
    watch.cell.fitted = fitted
    assert watch.sweep().next_step.pick.name == "backrest"


@pytest.mark.parametrize("kit", [CAD_KIT, PICTURE_KIT])
def test_either_kind_of_kit_gives_steps_with_picks_and_follows_a_push(kit):
    watch, first = started(lying=True, kit=kit)
    before = watch.errors(first)
    assert len(before) == 2 and first.next_step.pick and set(names(first.loose)) == before.keys()
    for _ in range(5):
        watch.cell.T_world_assembly = rigid(None, (0.008, 0, 0)) @ watch.cell.T_world_assembly
        after = watch.errors(watch.show(FRONT))
    assert after.keys() == before.keys() and all(after[name] < before[name] + 0.005 for name in before)
    watch.cell.T_world_assembly = rigid(about_z(0.7), (0.1, 0, 0)) @ watch.cell.T_world_assembly
    after = watch.errors(watch.sweep())
    assert after.keys() == before.keys() and all(after[name] < before[name] + 0.005 for name in before)
    fit(watch, "backrest")
    result = watch.show(FRONT)
    assert result.part_states["backrest"] == "present" and result.next_step.place.name.startswith("leg")


def test_the_count_in_the_kit_still_holds_as_parts_are_fitted():
    watch, _ = started(kit=replace(Kit.load(CAD_KIT), missing=2))
    for name, state in (("leg_1", "building"), ("backrest", "finished")):
        fit(watch, name)
        result = watch.sweep()
        assert result.state == state and "kit.yaml" not in result.reason
