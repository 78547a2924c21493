"""Registration: any attitude, few views, clouds, other products, and the honesty of `sure`."""

from dataclasses import replace

import numpy as np
import pytest
from cells import Watch, filmed
from scipy.spatial.transform import Rotation

from part_completion import Kit, Pipeline, Settings
from part_completion.assembly.kit import KitPart
from part_completion.demo import CAD_KIT
from part_completion.demo.cell import T_TOOL_CAMERA, Cell, around_chair, looking
from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z, inverse, rigid
from part_completion.geometry.triangles import Triangles
from part_completion.synthetic.shapes import box


def kit_of(**boxes):
    return Kit("boxes", tuple(KitPart(name, name, box(*corners), 1, np.eye(4)) for name, corners in boxes.items()))


def placed(kit, pose, without=()):
    return [part.mesh.moved(pose @ part.T_assembly_part) for part in kit.parts if part.name not in without]


@pytest.mark.parametrize("seed", range(4))
def test_any_attitude_in_a_fixture_is_found_and_its_error_is_within_the_covariance(seed):
    rng, cell = np.random.default_rng(seed), Cell(("leg_1", "rail"))
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    cell.T_world_assembly = rigid(turn, (0, 0, 0.6) - turn @ (0, 0, 0.45))
    result = Watch(cell, seed=seed).sweep([looking((0, 0, 0.6), 1.5, yaw, 0.4) for yaw in range(6)])
    assert [part.name for part in result.missing if part.sure] == ["leg_1", "rail"]
    for part in result.missing:
        truth = cell.T_world_assembly @ Cell(()).fitted[part.name]
        turned = Rotation.from_matrix((part.T_world_part @ inverse(truth))[:3, :3]).as_rotvec()
        error = np.concatenate([(part.T_world_part - truth)[:3, 3], turned])
        assert error @ np.linalg.solve(part.covariance, error) < 17 and np.trace(part.covariance[:3, :3]) < 0.002**2


def test_on_a_pallet_among_clutter():
    cell = Cell()
    cell.T_world_assembly[2, 3] = 0.12
    others = [box((-0.4, -0.4, 0), (0.4, 0.4, 0.12)), box((0.5, 0.2, 0), (0.7, 0.5, 0.3))]
    watch = Watch(cell)
    result = watch.sweep([looking((0, 0, 0.55), 1.5, yaw, 0.4) for yaw in range(6)], others=others)
    errors = watch.errors(result)
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.002 and not result.loose


@pytest.mark.parametrize("captures", [1, 3])
def test_a_triggered_camera_gets_an_answer_from_its_few_captures(captures):
    watch = Watch(Cell(), period=5)
    errors = watch.errors(watch.sweep([looking((0, 0, 0.45), 1.45, yaw, 0.55) for yaw in (0.9, 2.5, 5)][:captures]))
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.003


def test_a_cloud_with_no_camera_shows_all_that_is_built():
    watch = Watch(Cell())
    built = Mesh.joined(list(watch.cell.placed_meshes().values()))
    watch.pipeline.set_cloud(built.sample(8000, np.random.default_rng(0))[0])
    errors = watch.errors(watch.search())
    assert errors.keys() == {"leg_1", "backrest"} and max(errors.values()) < 0.001


def test_the_same_frames_give_the_same_answer():
    first, second = (Watch(Cell()).sweep() for _ in range(2))
    assert np.array_equal(first.T_world_assembly, second.T_world_assembly)


def test_another_products_cad_gives_no_pose_and_says_why():
    legs = {f"leg_{x}_{y}": ((x, y, 0), (x + 0.045, y + 0.045, 0.415)) for x in (0, 0.455) for y in (0, 0.375)}
    result = Watch(Cell(), kit_of(top=((0, 0, 0.415), (0.5, 0.42, 0.45)), **legs)).sweep()
    assert result.state == "searching" and "matches the kit" in result.reason
    assert result.T_world_assembly is None and not result.missing and result.next_step is None


def test_views_that_disagree_are_reported_and_nothing_is_sure():
    cell, pipeline = Cell(), Pipeline(Settings(device="cpu"), Kit.load(CAD_KIT))
    miscalibrated = rigid(Rotation.from_rotvec([0.012, 0.012, 0]).as_matrix(), (0.007, 0, 0.007))
    for index, tool in enumerate(around_chair(10)):
        frame = replace(cell.film(tool), T_world_camera=tool @ T_TOOL_CAMERA @ miscalibrated, stamp=index * 10**9)
        pipeline.add(frame)
        if index in (0, 3, 9):
            result = pipeline.complete(objects=False).assembly
    assert "hand-eye" in result.reason and not any(part.sure for part in result.missing)


def test_a_pose_that_only_a_hidden_side_decides_is_not_sure_until_that_side_is_seen():
    kit = kit_of(
        body=((-0.2, -0.2, 0), (0.2, 0.2, 0.4)),
        boss=((-0.28, -0.08, 0.05), (-0.2, 0.08, 0.15)),
        knob=((0.05, 0.05, 0.4), (0.15, 0.15, 0.5)),
    )
    cell = Cell()
    cell.fitted, others = {}, placed(kit, np.eye(4), ["knob"])
    watch = Watch(cell, kit)
    result = watch.sweep([looking((0, 0, 0.2), 1.1, yaw, 0.5) for yaw in (-0.05, 0.05)], others=others)
    assert result.state == "unsure" and result.next_step is None and not any(part.sure for part in result.missing)
    result = watch.sweep([looking((0, 0, 0.2), 1.1, yaw, 0.5) for yaw in (1, 2, 3, 4)], others=others)
    assert result.state == "building" and np.allclose(result.missing[0].T_world_part, np.eye(4), atol=0.005)


def test_parts_that_are_hidden_or_tiny_are_unknown_and_a_flush_pane_is_judged():
    kit = kit_of(
        body=((0, 0, 0), (0.4, 0.3, 0.2)),
        post=((0, 0, 0.2), (0.08, 0.05, 0.4)),
        core=((0.1, 0.1, 0.05), (0.2, 0.2, 0.1)),
        pin=((0.35, 0.02, 0.2), (0.351, 0.021, 0.202)),
        pane=((0.1, 0.1, 0.2), (0.38, 0.28, 0.204)),
    )
    for without, pane in ((["core", "pin"], "present"), (["core", "pin", "pane"], "missing")):
        states = filmed(kit, placed(kit, np.eye(4), without)).part_states
        assert states == {"body": "present", "post": "present", "core": "unknown", "pin": "unknown", "pane": pane}


@pytest.mark.parametrize(
    ("name", "left_out"), [("box_sides.STEP", "side_long"), ("counterXP.3MF", 1), ("cycloidal.glb", "output_2")]
)
def test_each_real_cad_file_yields_the_part_that_was_left_out(shared, name, left_out):
    kit = Kit.load(shared / "data" / "kits" / name)
    part = kit.parts[left_out] if left_out == 1 else next(part for part in kit.parts if part.name == left_out)
    pose = rigid(about_z(0.4), (0.3, 0.1, -Mesh.joined(placed(kit, np.eye(4))).vertices[:, 2].min()))
    (found,) = filmed(kit, placed(kit, pose, [part.name])).missing
    truth = Triangles([part.mesh.moved(pose @ part.T_assembly_part)])
    assert found.sure and truth.nearest(found.points, 1)[0].max() < 0.002


BENCH = {
    "top": ((0, 0, 0.3), (0.6, 0.4, 0.33)),
    "side": ((0, 0, 0), (0.03, 0.4, 0.3)),
    "leg": ((0.55, 0, 0), (0.6, 0.05, 0.3)),
    "knob": ((0.1, 0.1, 0.33), (0.16, 0.16, 0.39)),
}


@pytest.mark.parametrize(("without", "state"), [((), "present"), (("rail",), "missing")])
def test_a_part_that_shows_only_through_a_slot_is_judged(without, state):
    kit = kit_of(
        case=((0, 0, 0), (0.8, 0.6, 0.02)),
        lid=((0, 0, 0.2), (0.8, 0.5, 0.203)),
        flap=((0, 0.512, 0.2), (0.8, 0.6, 0.203)),
        strip=((0, 0.5, 0.2), (0.6, 0.512, 0.24)),
        front=((0, 0, 0.02), (0.8, 0.01, 0.2)),
        back=((0, 0.59, 0.02), (0.8, 0.6, 0.2)),
        left=((0, 0.01, 0.02), (0.01, 0.59, 0.2)),
        right=((0.79, 0.01, 0.02), (0.8, 0.59, 0.2)),
        knob=((0.1, 0.1, 0.203), (0.2, 0.2, 0.3)),
        rail=((0.01, 0.01, 0.1), (0.79, 0.59, 0.12)),
    )
    assert filmed(kit, placed(kit, np.eye(4), without), pitches=(1.1,), views=2).part_states["rail"] == state


def test_a_part_is_not_taken_for_present_because_of_the_sheet_that_covers_it():
    kit = kit_of(**BENCH | {"top": ((0, 0, 0.3), (0.6, 0.4, 0.302))}, rail=((0.15, 0.17, 0.28), (0.45, 0.23, 0.295)))
    assert filmed(kit, placed(kit, np.eye(4), ["rail"]), pitches=(0.9,)).part_states["rail"] == "unknown"


def test_a_board_is_not_sure_where_a_slightly_longer_one_may_belong():
    kit = kit_of(
        base=((0, 0, 0), (0.4, 0.3, 0.1)),
        left=((0, 0, 0.1), (0.1, 0.3, 0.2)),
        right=((0.3, 0, 0.1), (0.4, 0.3, 0.2)),
        shorter=((0, 0.1, 0.2), (0.006, 0.2, 0.5)),
        longer=((0.394, 0.1, 0.2), (0.4, 0.2, 0.51)),
    )
    result = filmed(kit, placed(kit, np.eye(4), ["right", "shorter", "longer"]))
    assert len(result.missing) == 3 and not {"shorter", "longer"} & {part.name for part in result.missing if part.sure}


@pytest.mark.parametrize(
    ("told", "without", "state", "listed", "reason"),
    [
        (None, [], "unsure", {}, "cannot be seen"),
        (0, [], "finished", {}, "no part is missing"),
        (1, ["rail"], "unsure", {}, "lacks 1 of rail, stay"),
        (3, ["knob", "rail", "stay"], "unsure", {"knob": True, "rail": False, "stay": False}, "must be missing"),
        (0, ["knob"], "building", {"knob": True}, "does not fit"),
    ],
)
def test_the_count_in_the_kit_speaks_for_hidden_parts_but_makes_none_sure(told, without, state, listed, reason):
    kit = kit_of(**BENCH, rail=((0.15, 0.15, 0.27), (0.45, 0.19, 0.3)), stay=((0.15, 0.21, 0.27), (0.45, 0.25, 0.3)))
    result = filmed(replace(kit, missing=told), placed(kit, np.eye(4), without), pitches=(0.9,))
    assert result.state == state and reason in result.reason and result.part_states["rail"] == "unknown"
    assert {part.name: part.sure for part in result.missing} == listed


def test_noisy_views_that_end_on_a_bare_side_are_not_taken_for_a_move():
    shelves = {f"shelf_{n}": ((0.02, 0, z), (0.38, 0.36, z + 0.02)) for n, z in enumerate((0, 0.3, 0.75, 1.18))}
    sides = {"left": ((0, 0, 0), (0.02, 0.38, 1.2)), "right": ((0.38, 0, 0), (0.4, 0.38, 1.2))}
    kit = kit_of(**shelves, **sides, back=((0.02, 0.36, 0), (0.38, 0.38, 1.2)))
    cell = Cell()
    cell.fitted, others = {}, placed(kit, np.eye(4), ["shelf_2", "shelf_3"])
    tools = [looking((0.2, 0.2, 0.6), 1.7, yaw, 0.3) for yaw in (-1.9, -1.5, -1.1, -0.6, 0.2, 0.35, 0.5)]
    result = Watch(cell, kit, view_tolerance=0.0001).sweep(tools, others=others)
    assert {part.name for part in result.missing} == {"shelf_2", "shelf_3"}
    assert np.allclose(result.T_world_assembly, np.eye(4), atol=0.005)


@pytest.mark.parametrize(("name", "shift"), [("leg_2", (0.01, 0, 0)), ("backrest", (0, 0, 0.04))])
def test_a_product_with_a_part_out_of_place_is_not_finished(name, shift):
    kit = Kit.load(CAD_KIT)
    part = next(part for part in kit.parts if part.name == name)
    result = filmed(kit, [*placed(kit, np.eye(4), [name]), part.mesh.moved(rigid(None, shift) @ part.T_assembly_part)])
    assert result.state != "finished" and name in result.reason and "out of place" in result.reason
    assert not result.missing


def test_a_kit_that_holds_the_whole_product_as_one_more_part_is_explained():
    kit = kit_of(**BENCH)
    whole = Mesh.joined(placed(kit, np.eye(4)))
    result = filmed(replace(kit, parts=(*kit.parts, KitPart("all", "all", whole, 1, np.eye(4)))), [whole], views=3)
    assert result.state == "searching" and "the whole product" in result.reason


def test_clutter_that_shares_its_pallet_does_not_count_against_two_parts():
    kit = kit_of(top=BENCH["top"], side=BENCH["side"], leg=BENCH["leg"])
    pose, others = rigid(None, (0, 0, 0.1)), [box((-0.1, -0.1, 0), (1.05, 0.5, 0.1))]
    others.append(box((0.78, 0.05, 0.1), (1.0, 0.35, 0.35)))
    result = filmed(kit, placed(kit, pose, ["leg"]) + others)
    assert [part.name for part in result.missing] == ["leg"], result.reason
