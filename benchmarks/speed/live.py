"""The nodes, tracking an assembly in a 30 Hz VGA stream."""

import json
from collections.abc import Iterator

from benchmarks.speed.bench import ROOT, Bench, Row, python


def tracking(bench: Bench) -> Iterator[Row]:
    figures = json.loads(python(ROOT / "benchmarks/soak.py", "--minutes", 0.5, "--calm", "--device", bench.device))
    yield "TF rate", f"{figures['tf_hz']:.1f} Hz, of {figures['sent_hz']:.1f} sent", "30 Hz"
    yield "Frames published within two periods", f"{figures['frames_within_two_periods']:.1%}", "95%"
    yield "Median time from an image to its TF", f"{figures['median_latency_ms']:.0f} ms", ""
    yield "Peak memory", f"{figures['peak_megabytes']:.0f} MB", "1,500 MB"
