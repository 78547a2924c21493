"""Reference pictures as users make them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from part_completion.assembly.picture import reference
from part_completion.assembly.picture.reference import Reference
from part_completion.demo import PICTURE_KIT
from part_completion.results import InputError

CLEAN = Image.open(PICTURE_KIT / "reference.png").convert("RGB")
PIXELS = np.asarray(CLEAN)
COVERED = np.abs(PIXELS - PIXELS[0, 0].astype(int)).max(axis=2) > 25
BUSY = np.where(COVERED[..., None], PIXELS, np.random.default_rng(0).integers(0, 255, PIXELS.shape)).astype(np.uint8)


def with_alpha(file):
    Image.fromarray(np.dstack([BUSY, 255 * COVERED]).astype(np.uint8)).save(file, "PNG")


def grey_levels(file):
    CLEAN.convert("L").save(file, "PNG")


def sixteen_bits(file):
    Image.fromarray(np.asarray(CLEAN.convert("L")).astype(np.uint16) * 257).save(file, "PNG")


def turned_by_exif(file):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(file, "JPEG", exif=exif, quality=92)


def soft_shadow(file):
    rows, columns = np.nonzero(COVERED)
    shadow = cv2.ellipse(np.zeros(COVERED.shape), (int(columns.mean()), rows.max() - 30), (90, 25), 0, 0, 360, 1, -1)
    shaded = PIXELS * (1 - 0.2 * cv2.GaussianBlur(shadow, (0, 0), 14))[..., None]
    Image.fromarray(np.where(COVERED[..., None], PIXELS, shaded).astype(np.uint8)).save(file, "PNG")


def twenty_megapixels(file):
    zoom = (20e6 / COVERED.size) ** 0.5
    CLEAN.resize((round(zoom * CLEAN.width), round(zoom * CLEAN.height)), Image.Resampling.BILINEAR).save(file, "JPEG")


def assert_alike(loaded):
    clean = Reference.load(PICTURE_KIT / "reference.png")
    assert np.quantile(np.abs(loaded.outside - clean.outside)[np.abs(clean.outside) < 3], 0.98) < 1
    ratios = (loaded.grey / clean.grey)[clean.even & (clean.outside < -1.5)]
    assert np.quantile(np.abs(ratios / np.median(ratios) - 1), 0.95) < 0.06


@pytest.mark.parametrize(
    "save", [with_alpha, grey_levels, sixteen_bits, turned_by_exif, soft_shadow, twenty_megapixels]
)
def test_it_reads_as_the_clean_one_does(save, tmp_path):
    save(tmp_path / "picture")
    assert_alike(Reference.load(tmp_path / "picture"))


def test_a_busy_background_asks_for_a_mask_and_the_mask_serves(tmp_path):
    Image.fromarray(BUSY).save(tmp_path / "reference.png")
    with pytest.raises(InputError, match=r"mask\.png"):
        Reference.load(tmp_path / "reference.png")
    Image.fromarray(COVERED).save(tmp_path / "mask.png")
    assert_alike(Reference.load(tmp_path / "reference.png", tmp_path / "mask.png"))
    Image.fromarray(COVERED[1:]).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match="same size"):
        Reference.load(tmp_path / "reference.png", tmp_path / "mask.png")


def test_what_is_no_picture_of_a_product_is_refused(tmp_path, monkeypatch):
    (file := tmp_path / "reference.png").write_text("not a picture")
    with pytest.raises(InputError, match="not a readable picture"):
        Reference.load(file)
    Image.new("RGB", (64, 64), "white").save(file)
    with pytest.raises(InputError, match="no product stands out"):
        Reference.load(file)
    monkeypatch.setattr(reference, "MAX_PIXELS", 4000)
    with pytest.raises(InputError, match="the limit is 4,000"):
        Reference.load(file)
