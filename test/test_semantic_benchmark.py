import numpy as np
import pytest
import torch

from benchmarks.semantic.baselines import PaperNetwork, UNet
from benchmarks.semantic.scoring import FIGURES, Answer, cases, mark
from part_completion.geometry.voxels import SHAPE
from part_completion.semantic.taxonomy import CATEGORIES, PART_TYPES
from part_completion.semantic.tree import PRIORS
from part_completion.training.loop import Schedule, Team, fit
from part_completion.training.losses import Batch
from part_completion.training.samples import draw_sample, generated


def test_the_truth_scores_fully_and_a_wrong_name_is_no_hit():
    case = next(cases(1, 0))
    masks = case.truth == np.arange(len(PART_TYPES))[:, None]
    marks = [mark(case, Answer(case.category, 1, masks))]
    assert [figure(marks, case.category) for figure in FIGURES.values()] == [100, 0, 100]
    assert not mark(case, Answer("bed", 1, masks)).hit


@pytest.mark.parametrize("build", [UNet, lambda: PaperNetwork(torch.rand(len(PART_TYPES), PRIORS, *SHAPE))])
def test_a_baseline_learns_and_answers(build, tmp_path):
    torch.manual_seed(0)
    rng, team, network, totals = np.random.default_rng(0), Team(0, 1, torch.device("cpu")), build(), []
    batch = Batch.of(np.stack([draw_sample(generated, rng) for _ in range(2)]), team.device)

    def losses(rng):
        terms = network.losses(batch, rng)
        totals.append(sum(terms.values()).item())
        return terms

    fit(network, losses, Schedule(5), tmp_path / "checkpoint.pt", team)
    category, _, masks = network.predict(batch.seen[0])
    assert totals[-1] < totals[0] and category in CATEGORIES and masks.shape == (len(PART_TYPES), *SHAPE)
