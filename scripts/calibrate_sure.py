"""Fit `sure` for picture kits again, after a change to the search or to the shipped assembly weights."""

import argparse
import json
from pathlib import Path

from part_completion.assembly.picture.confidence import CALIBRATION
from part_completion.training.assembly.calibration import fitted, trial_rows

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scratch", type=Path, help="a folder for the trials' results; give it again to resume")
parser.add_argument("--trials", type=int, default=1500)
arguments = parser.parse_args()
calibration = fitted(trial_rows(arguments.scratch, range(arguments.trials)))
CALIBRATION.write_text(json.dumps(calibration, indent=2) + "\n")
print(calibration["cross_validated"])
