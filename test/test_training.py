import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import cKDTree

from part_completion.geometry.mesh import Mesh
from part_completion.geometry.poses import about_z
from part_completion.geometry.voxels import OCTANTS, OFFSETS, Grid
from part_completion.results import InputError
from part_completion.scene.sightings import Sightings
from part_completion.semantic.taxonomy import PART_TYPES
from part_completion.semantic.weights import SHIPPED, load_network
from part_completion.synthetic import chairs, shapes
from part_completion.synthetic.furniture import generate
from part_completion.training.datasets import folder_source, read_product
from part_completion.training.loop import Schedule, Team, fit
from part_completion.training.samples import sample_of, turned
from part_completion.training.scans import Scan
from part_completion.training.semantic import train_semantic

ALONE = Team(0, 1, torch.device("cpu"))


def export(mesh, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(mesh.vertices, mesh.faces).export(file)


def regression(steps, checkpoint, fail_at=None):
    torch.manual_seed(0)
    model, calls = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Linear(16, 1)), []

    def losses(rng):
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        x = torch.from_numpy(rng.standard_normal((32, 16), np.float32))
        calls.append(((model(x)[:, 0] - x[:, 3]) ** 2).mean())
        return {"error": calls[-1]}

    fit(model, losses, Schedule(steps, rate=0.03), checkpoint, ALONE)
    return model, calls


def test_an_interrupted_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    whole, errors = regression(60, tmp_path / "whole.pt")
    assert errors[-1] < errors[0] / 50
    monkeypatch.setattr("part_completion.training.loop._SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        regression(60, tmp_path / "broken.pt", fail_at=25)
    resumed, calls = regression(60, tmp_path / "broken.pt")
    assert len(calls) == 35
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_a_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / "checkpoint.pt").write_text("half a file")
    with pytest.raises(InputError, match="not a checkpoint"):
        regression(1, tmp_path / "checkpoint.pt")


def test_turning_a_sample_equals_turning_its_grid():
    rng = np.random.default_rng(3)
    product = generate("chair", rng, chairs.armchair)
    scan = Scan(product.mesh.sample(3000, rng)[0], Sightings(), None)
    first, second = (
        sample_of(product, scan, Grid.around(product.mesh.vertices, about_z(yaw)), rng)
        for yaw in (0.2, 0.2 - np.pi / 2)
    )
    result = turned(first, 1)
    assert result["yaw"] == pytest.approx(second["yaw"])
    np.testing.assert_allclose(OFFSETS[result["seen"]], OFFSETS[second["seen"]])
    assert (result["types"] != second["types"]).mean() < 0.002
    left = np.argwhere(turned(first, 0, mirror=True)["types"] == PART_TYPES.index(("chair", "left_arm")))
    assert left[:, 1].mean() > 20


@pytest.mark.parametrize(("quarters", "mirror"), [(0, False), (1, False), (2, True), (3, True)])
def test_a_samples_octants_lie_on_their_parts_however_it_is_turned(quarters, mirror):
    rng = np.random.default_rng(0)
    product = generate("chair", rng, chairs.dining_chair)
    grid = Grid.around(product.mesh.vertices, about_z(0.2))
    sample = turned(sample_of(product, Scan(product.mesh.vertices, Sightings(), None), grid, rng), quarters, mirror)
    points = sample["cells"][:, None] + 0.5 + OCTANTS + OFFSETS[sample["octant_codes"].reshape(-1, 8)] / 2
    points = grid.to_world((points.reshape(-1, 3) - 16) @ about_z(quarters * np.pi / 2) * (1, 1 - 2 * mirror, 1) + 16)
    seat = Mesh.joined([part.mesh for part in product.parts if part.label == "seat"]).sample(100_000, rng)[0]
    gaps = cKDTree(seat).query(points[sample["octant_types"].ravel() == PART_TYPES.index(("chair", "seat"))])[0]
    assert len(gaps) > 300 and np.quantile(gaps, 0.9) < 0.2 * grid.pitch


def test_two_processes_train_under_torchrun_on_a_bare_host(tmp_path):
    for absent in "open3d", "trimesh", "rclpy", "rosbags":
        (tmp_path / f"{absent}.py").write_text("raise ImportError")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        launch.append(f"--master-port={probe.getsockname()[1]}")
    options = ["--out", tmp_path / "run", "--steps=2", "--samples=8", "--batch=2", "--device=cpu"]
    done = subprocess.run(
        [*launch, "-m", "part_completion.cli.main", "train", "semantic", *options],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("step 2") == done.stdout.count("wrote") == 1
    assert load_network(tmp_path / "run" / "semantic.safetensors").priors.max() == 1


def test_a_users_folder_renews_the_priors_of_its_parts(tmp_path):
    for i, part in enumerate(generate("table", np.random.default_rng(0)).parts):
        export(part.mesh, tmp_path / "data" / "table" / "mine" / f"{'glass' if i == 0 else part.label}_{i}.stl")
    file = train_semantic(tmp_path / "run", tmp_path / "data", 6, 2, SHIPPED, Schedule(1), ALONE)
    glass, before, after = PART_TYPES.index(("table", "glass")), load_network(SHIPPED), load_network(file)
    assert before.priors[glass].max() == 0 and after.priors[glass].max() == 1
    assert 0 < (after.stem.weight - before.stem.weight).abs().max() < 0.01
    with pytest.raises(InputError, match="other data"):
        train_semantic(tmp_path / "run", None, 6, 2, None, Schedule(1), ALONE)


def test_partnet_is_read_upright_in_metres_with_our_labels(tmp_path):
    boxes = {
        "seat": ((-0.4, -0.1, -0.4), (0.4, 0, 0.4)),
        "back": ((-0.4, 0, -0.4), (0.4, 0.8, -0.3)),
        "arm": ((-0.5, 0, -0.3), (-0.4, 0.3, 0.3)),
        "leg": ((-0.1, -0.8, -0.1), (0.1, -0.1, 0.1)),
    }
    for name, corners in boxes.items():
        export(shapes.box(*corners), tmp_path / "17" / "objs" / f"{name}.obj")
    base = {"name": "regular_leg_base", "children": [{"name": "leg", "objs": ["leg"]}]}
    children = [{"name": f"chair_{name}", "objs": [name]} for name in ("seat", "back", "arm")]
    tree = [{"name": "chair", "children": [*children, {"name": "chair_base", "children": [base]}]}]
    (tmp_path / "17" / "result.json").write_text(json.dumps(tree))
    (tmp_path / "17" / "meta.json").write_text(json.dumps({"model_cat": "Chair"}))
    folder_source(tmp_path)
    parts = {part.label: part.mesh.vertices for part in read_product(tmp_path / "17").parts}
    assert set(parts) == {"seat", "back", "right_arm", "leg"}
    assert parts["leg"][:, 2].min() == 0 and parts["back"][:, 2].max() == pytest.approx(0.9)
    assert parts["back"][:, 0].max() < 0


@pytest.mark.parametrize(
    ("file", "size", "message"),
    [
        ("sofa/a/seat.stl", 1, "holds neither"),
        ("chair/a/wing.stl", 1, "not named for"),
        ("chair/a/seat.stl", 450, "metres"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(tmp_path, file, size, message):
    export(shapes.box((0, 0, 0), (size, size, size)), tmp_path / "data" / file)
    with pytest.raises(InputError, match=message):
        train_semantic(tmp_path / "run", tmp_path / "data", 6, 2, None, Schedule(1), ALONE)
