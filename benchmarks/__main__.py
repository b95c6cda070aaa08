"""`scripts/bench [NAME ...]` runs benchmarks interleaved with the peers, and prints docs/performance.md's tables.

A last argument of `DIRECTORY/` adds those that need a directory of tables.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    conformal,
    data,
    drift,
    explanations,
    load,
    monitoring,
    offline,
    promotion,
    quality,
    s3,
    serving,
    suite,
    width,
)
from benchmarks.processes import CORES

BENCHMARKS = {
    "one_row": serving.measure_single_rows,
    "two_workers": serving.measure_two_workers,
    "tensors": serving.measure_tensors,
    "objects": serving.measure_objects,
    "client": serving.measure_client,
    "start": serving.measure_startup,
    "csv": offline.measure_csv,
    "descent": offline.measure_gradient_descent,
    "kmeans": offline.measure_kmeans,
    "training": offline.measure_training,
    "mixed": suite.measure_mixed_csv,
    "million": suite.measure_million_rows,
    "latency": load.measure_latency_under_load,
    "histograms": monitoring.measure_histograms,
    "rollouts": monitoring.measure_rollouts,
    "checks": monitoring.measure_checks,
    "s3": s3.measure_s3,
    "growth": load.measure_growth,
    "quality": quality.measure_quality,
}
SUITE_BENCHMARKS = {
    "telco": suite.measure_telco_row,
    "width": width.measure_width,
    "suite": suite.measure_suite,
    "promotion": promotion.measure_promotion,
    "coverage": conformal.measure_coverage,
    "drift": drift.measure_drift,
    "explanations": explanations.measure_explanations,
}


def run_benchmarks(arguments):
    suite_directory = Path(arguments.pop()).resolve() if arguments and "/" in arguments[-1] else None
    available = BENCHMARKS | SUITE_BENCHMARKS if suite_directory else BENCHMARKS
    if set(arguments) - set(available):
        sys.exit(f"Name any of: {' '.join(BENCHMARKS)}; or, before DIRECTORY/, any of: {' '.join(SUITE_BENCHMARKS)}")
    if len(CORES) < 2 or not all(map(shutil.which, ["wrk", "curl", "taskset"])):
        sys.exit("The benchmarks need Linux, two cores, wrk and curl.")
    with tempfile.TemporaryDirectory() as directory:
        data.populate_store(Path(directory))
        print("| Work | Ours | Peer | Theirs | Ratio |\n|---|---|---|---|---|")
        for name in arguments or available:
            available[name](suite_directory if name in SUITE_BENCHMARKS else Path(directory))


if __name__ == "__main__":
    run_benchmarks(sys.argv[1:])
