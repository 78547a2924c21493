"""`part-completion evaluate`, and its report."""

import json
import os
import re
import shutil
import subprocess
import sys

import cases
import numpy as np
import pytest
from PIL import Image

from part_completion.demo.cell import Cell
from part_completion.geometry.poses import rigid

MARKUP = "</script><script>document.title='run'</script>"
# The scorer takes a 99th percentile of 1,000 points, which for one part in ten is over 5% off. It gets more here.
STEADY_SCORER = """
import score
from unittest.mock import patch
score.surface_error = patch.object(score.sample, "__defaults__", (20_000,))(score.surface_error)
score.main()
"""


def evaluated(command, root, out, *options):
    status, text = command("evaluate", root / "cases", "--out", root / out, *options)
    return status, text, json.loads((root / out / "report.json").read_text())


@pytest.fixture
def mixed(tmp_path):
    """A case that is answered rightly; one whose truth has a leg 20 mm away, under an evil name; and a broken one."""
    cases.write_case(tmp_path, "right")
    cases.write_case(tmp_path, "<script>off")
    leg, places = Cell().meshes["leg_1"], cases.places()
    lines = [*(f"v {x} {y} {z}" for x, y, z in leg.vertices), *(f"f {a} {b} {c}" for a, b, c in leg.faces + 1)]
    (tmp_path / "truth/leg.obj").write_text("\n".join(lines))
    moved = {"name": MARKUP, "mesh": "leg.obj", "pose": (rigid(None, (0, 0, 0.02)) @ places["leg_1"]).tolist()}
    backrest = {"name": "backrest", "pose": places["backrest"].tolist()}
    cases.write_truth(tmp_path, "<script>off", {"parts": [moved, backrest]})
    bag = cases.write_case(tmp_path, "broken") / "bag"
    next(bag.glob("*.mcap")).write_bytes(b"")
    return tmp_path


def test_figures_survive_a_bad_case_come_worst_first_and_are_held_to_thresholds(command, mixed):
    truth = "--truth", mixed / "truth"
    status, text, report = evaluated(command, mixed, "all", *truth, "--require", "placed>=50", "--require", "PA>=90")
    assert status == 1 and text.endswith("error: PA is 66.667, and must be >= 90") and "2/3 broken" in text
    expected = {"cases": 3, "failed": 1, "placed": 50, "MA": 66.667, "sure_precision": 75, "false_frames": 1}
    assert {name: report["figures"][name] for name in expected} == expected
    off, broken, right = report["cases"]
    assert (off["name"], broken["name"], right["name"]) == ("<script>off", "broken", "right")
    assert off["parts"][0]["mm"] == pytest.approx(20, abs=3) and "not a readable bag" in broken["error"]
    assert report["stages"]["fusion"]["calls"] == 12 and not (mixed / "all/broken.json").exists()
    assert max(cases.errors(json.loads((mixed / "all/right.json").read_text()))) < 0.005

    status, text, later = evaluated(command, mixed, "one", *truth, "--only", "right", "--baseline", mixed / "all")
    assert status == 0 and re.search(r"placed +100  \(\+50\)", text)
    assert later["baseline"]["figures"] == report["figures"]


def test_the_page_draws_each_case_and_keeps_names_as_text(command, mixed):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    evaluated(command, mixed, "out", "--truth", mixed / "truth")
    alone = shutil.copy(mixed / "out/report.html", mixed / "alone.html")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    flags += " --disable-sync --enable-logging=stderr --virtual-time-budget=5000 --window-size=1280,1800 --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    places = f"--user-data-dir={mixed / 'profile'}", f"--screenshot={mixed / 'page.png'}", alone.as_uri()
    done = subprocess.run([browser, *flags.split(), *places], capture_output=True, text=True, check=True, timeout=300)
    page = done.stdout.partition('<script id="data"')[0]
    assert "CONSOLE" not in done.stderr and "<title>part_completion: evaluation</title>" in page
    assert re.findall("<section[^>]*><h3>(.*?)</h3>", page) == ["&lt;script&gt;off", "broken", "right"]
    assert "<td>&lt;/script&gt;&lt;script&gt;document.title" in page and page.count("<svg") == 3
    pixels = np.asarray(Image.open(mixed / "page.png").convert("RGB"), int)
    assert (
        page.count("<canvas") == 2 and (np.abs(pixels - [255, 122, 26]).max(axis=2) < 20).sum() > 300
    )  # in the answers' colour


def test_truth_from_tf_gives_the_time_to_a_sure_answer_and_the_jitter(command, tmp_path):
    cases.write_case(tmp_path, "chair")
    status, _, report = evaluated(command, tmp_path, "out", "--truth-tf", "truth/", "--every", 0.5)
    figures = report["figures"]
    assert status == 0 and (figures["placed"], figures["false_frames"]) == (100, 0)
    assert figures["median_first_sure_seconds"] in (0, 0.5, 1, 1.5, 2) and figures["jitter_mm"] < 2
    status, text = command("evaluate", tmp_path / "cases", "--out", tmp_path / "out", "--truth-tf", "mocap/")
    assert status == 1 and "no TF frame in the bag starts with 'mocap/'" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--only", "x*"], "holds no case named x*"),
        (["--truth", "absent"], "a.json does not exist"),
        (["--require", "PA>90"], "is not FIGURE>=N"),
        (["--baseline", __file__], "is not an earlier run's report"),
        (["--out", "cases"], "overlaps the input"),
        ([], "every case failed; a: the case holds neither"),
    ],
)
def test_a_bad_evaluation_says_why(command, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases/a").mkdir(parents=True)
    status, text = command("evaluate", "cases", "--out", "out", *options)
    assert status == 1 and cause in text.splitlines()[-1]


def in_the_answers_form(folder):
    """The truth of one of the benchmark's cases."""
    facts, files = json.loads((folder / "truth.json").read_text()), sorted(folder.glob("*.ply"))
    meshes = [{"mesh": str(file)} for file in files]
    if facts["track"] == "room":
        seen = np.load(folder / "seen.npz")
        objects = zip(meshes, facts["categories"], facts["poses"], seen.values(), strict=True)
        return {"objects": [mesh | {"category": c, "pose": pose} for mesh, c, pose, n in objects if len(n) >= 200]}
    return {
        "parts": [meshes[index] for index in facts["missing"]],
        "built": [mesh for index, mesh in enumerate(meshes) if index not in facts["missing"]],
        "loose": [{"mesh": str(file)} for file in sorted(folder.glob("loose/*.ply"))],
    }


@pytest.mark.parametrize("track", ["paper", "cell", "room"])
def test_the_figures_are_those_of_an_independent_scorer(command, shared, tmp_path, track):
    """PART_COMPLETION_AGREEMENT=20 takes more cases."""
    count = os.environ.get("PART_COMPLETION_AGREEMENT", "1")
    make = [shared / "bench/make_cases.py", track, tmp_path, "--cases", count, "--missing", "2", "--seed", "3"]
    subprocess.run([sys.executable, *make], check=True)
    for folder in list((tmp_path / "truth").iterdir()):
        cases.write_truth(tmp_path / "cases", folder.name, in_the_answers_form(folder))
    truth = (tmp_path / "cases/truth").rename(tmp_path / "ours")
    ours = evaluated(command, tmp_path, "out", "--truth", truth)[2]["figures"]
    scorer = [sys.executable, "-B", "-c", STEADY_SCORER, tmp_path, tmp_path / "out"]
    lines = subprocess.check_output(scorer, text=True, cwd=shared / "bench")
    theirs = json.loads(lines.splitlines()[-1])
    print(ours, theirs, sep="\n")
    assert ours["failed"] == 0
    common = ours.keys() & theirs.keys()
    assert common >= ({"IoU", "mAP25", "category"} if track == "room" else {"PA", "MA", "CCD", "placed", "median_mm"})
    # These depend on the points that each samples.
    sampled = {"CCD": {"rel": 0.15, "abs": 0.02}, "median_mm": {"rel": 0.05, "abs": 0.02}, "IoU": {"abs": 0.5}}
    for name in common:
        assert ours[name] == pytest.approx(theirs[name], **sampled.get(name, {"abs": 0.011})), name
