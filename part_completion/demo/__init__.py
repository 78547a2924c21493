"""A simulated work cell, and the bundled kits of the chair that stands in it."""

from pathlib import Path

CAD_KIT = Path(__file__).parent / "kits" / "chair_cad"
PICTURE_KIT = Path(__file__).parent / "kits" / "chair_picture"
