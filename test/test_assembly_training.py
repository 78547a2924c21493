import numpy as np
import pytest
import torch
from scipy.special import expit

from part_completion.assembly.network.inputs import CELLS
from part_completion.assembly.network.model import CompletionNetwork, cell_centres
from part_completion.assembly.network.proposer import Proposer
from part_completion.demo import CAD_KIT
from part_completion.geometry.mesh import Mesh
from part_completion.results import InputError
from part_completion.semantic.weights import SHIPPED
from part_completion.synthetic import chairs
from part_completion.synthetic.furniture import generate
from part_completion.training.assembly.calibration import fitted, trial_rows
from part_completion.training.assembly.delivery import as_delivered
from part_completion.training.assembly.losses import completion_losses
from part_completion.training.assembly.products import generated
from part_completion.training.assembly.samples import draw_samples, mirrored
from part_completion.training.assembly.trials import Trial


@pytest.fixture(scope="module")
def samples():
    return draw_samples(generated(), 18, np.random.default_rng(777))


def test_a_missing_part_lies_in_its_cells_and_in_the_picture_mirrored_or_not(samples):
    inside, near = [], []
    for sample in [*samples, *map(mirrored, samples)]:
        if sample["picture"].any() and sample["right"][0].any():
            points, mask = sample["places"][0, 2:], sample["picture"][0]
            scaled = points @ sample["camera"][:, :3].T + sample["camera"][:, 3]
            column, row = ((scaled[:, :2] / scaled[:, 2:] + 1) / 2 * len(mask)).astype(int).T
            inside.append(np.mean(mask[row, column] > 0))
            centres = cell_centres(torch.tensor(sample["grid"][None]), 2 * CELLS)[0].numpy()
            cells = centres[np.unpackbits(sample["occupied"][0]) > 0]
            near.append(np.median(np.linalg.norm(points[:, None] - cells, axis=2).min(axis=1)))
    assert len(inside) > 20 and np.median(inside) > 0.9 and np.median(near) < 0.025


def test_the_shipped_weights_beat_random_ones_on_every_loss(samples):
    torch.manual_seed(0)
    with torch.no_grad():
        shipped, random = (
            completion_losses(network, samples, np.random.default_rng(0), torch.device("cpu"))
            for network in (Proposer.load("", "cpu").network, CompletionNetwork())
        )
    assert [name for name in shipped if shipped[name] > 0.8 * random[name]] == []


def test_training_on_a_users_kits_writes_weights_that_load(command, tmp_path):
    (tmp_path / "kits").mkdir()
    (tmp_path / "kits" / "chair").symlink_to(CAD_KIT)
    options = "--data", tmp_path / "kits", "--out", tmp_path / "out", "--samples", 6, "--batch", 2, "--steps", 3
    status, text = command("train", "assembly", *options, "--start", "shipped", "--device", "cpu")
    assert not status, text
    before, after = (Proposer.load(file, "cpu").network for file in ("", str(tmp_path / "out/assembly.safetensors")))
    assert 0 < (before.joined.weight - after.joined.weight).abs().max() < 0.05


def test_other_weights_and_unknown_categories_are_refused(command, tmp_path):
    with pytest.raises(InputError, match="train assembly"):
        Proposer.load(str(SHIPPED), "cpu")
    status, text = command("train", "assembly", "--out", tmp_path, "--category", "lamp", "--device", "cpu")
    assert status and "no category lamp" in text


def test_a_delivered_product_has_its_side_frames_joined_and_keeps_its_size():
    product = generate("chair", np.random.default_rng(0), chairs.dining_chair)
    deliveries = [as_delivered(product, np.random.default_rng(seed)) for seed in range(12)]
    assert min(map(len, deliveries)) <= len(product.parts) - 3 and max(map(len, deliveries)) >= len(product.parts) - 1
    for pieces in deliveries:
        np.testing.assert_allclose(np.ptp(Mesh.joined(pieces).vertices, axis=0), np.ptp(product.mesh.vertices, axis=0))


def test_a_trial_knows_a_placed_part_from_a_shifted_one():
    trial = Trial.draw(generated(["chair"]), np.random.default_rng(2))
    shifted = np.eye(4) + 0.05 * np.eye(4, k=1) * [0, 0, 0, 1]
    assert trial.placed([trial.missing[0], trial.missing[0].moved(shifted)]) == [True, False]


def test_trials_are_kept_for_a_second_run(tmp_path):
    rows = trial_rows(tmp_path, [1])
    assert all({"placed", "far_margin"} <= row.keys() for row in rows)
    (tmp_path / "1.json").write_text('[{"placed": 0.5}]')
    assert trial_rows(tmp_path, [1]) == [{"placed": 0.5}]


def test_calibration_recovers_known_odds():
    rng = np.random.default_rng(0)
    margins = rng.uniform(-2, 4, 20_000)
    placed = rng.random(len(margins)) < expit(2 * margins - 1)
    pairs, fixed = zip(margins, placed, strict=True), {"margin": 1.0, "filmed": 0.0}
    rows = [fixed | {"evidence": margin, "placed": float(right)} for margin, right in pairs]
    fit = fitted(rows)
    assert fit["weights"] == pytest.approx({"bias": -1, "evidence": 2} | dict.fromkeys(fixed, 0), abs=0.2)
    assert fitted([row | {"margin": 0.0} for row in rows])["cross_validated"]["cloud"]["0.8"] == "0 placed of 0"
    right, sure = map(int, fit["cross_validated"]["cloud"]["0.9"].split(" placed of "))
    assert sure > 1000 and 0.95 < right / sure < 1
