"""Published covariances against the errors that were made: python -m benchmarks.covariance CASES ANSWERS

CASES is a folder that the acceptance benchmark's make_cases.py wrote for its `cad` or `cell` track.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

_EQUAL_COMPLETION = 0.1  # radians: a pose that is turned by more is a symmetric one, and its error is not defined


def surprise(entry: dict, kit: Path, truth: Path) -> float | None:
    """The squared Mahalanobis distance of one part's pose from the truth."""
    given, true = (
        trimesh.load(file, process=False).vertices for file in (kit / entry["mesh"], truth / Path(entry["mesh"]).name)
    )
    turn = Rotation.align_vectors(true - true.mean(axis=0), given - given.mean(axis=0))[0]
    pose = np.array(entry["pose"])
    turned = (Rotation.from_matrix(pose[:3, :3]) * turn.inv()).as_rotvec()
    if np.linalg.norm(turned) > _EQUAL_COMPLETION:
        return None
    error = np.concatenate([pose[:3, 3] - true.mean(axis=0) + turn.apply(given.mean(axis=0)), turned])
    return float(error @ np.linalg.solve(entry["covariance"], error))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("answers", type=Path)
    arguments, found = parser.parse_args(), []
    for case in sorted((arguments.cases / "cases").iterdir()):
        parts = json.loads((arguments.answers / f"{case.name}.json").read_text())["parts"]
        sure = [entry for entry in parts if entry["sure"]][:1]  # the parts of a case share one error
        found += [surprise(entry, case / "kit", arguments.cases / "truth" / case.name) for entry in sure]
    distances = np.array([each for each in found if each is not None])
    print(f"{len(distances)} poses; {len(found) - len(distances)} symmetric ones left out")
    print(f"median error: {np.sqrt(np.median(distances) / chi2.median(6)):.2f} of what the covariance predicts")
    for share in (0.5, 0.95, 0.99):
        print(f"inside the {share:.0%} ellipsoid: {np.mean(distances < chi2.ppf(share, 6)):.0%}")


if __name__ == "__main__":
    main()
