"""Time each network's explanation against its plain eager forward pass, with stand-in weights.

From the repository's root: python -m benchmarks.relevance BRAIN [NETWORK ...]
BRAIN is a skull-stripped image on the 1 mm MNI152 grid. Each figure has a fresh process.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.networks import measure
from brainage_bidsapp.explain.networks import relevance_of
from brainage_bidsapp.models.record import Runtime
from brainage_bidsapp.models.registry import known_models
from tests import standins

WRITERS = {"brainagenext": standins.write_brainagenext, "pyment": standins.write_pyment}


def explain(name, brain, models_dir):
    """CPU seconds from the files to the placed map, the process's peak gigabytes, and the map."""
    torch.set_num_threads(1)
    model, runtime = known_models()[name], Runtime(models_dir=models_dir)
    start = time.process_time()
    found = relevance_of(model, brain, runtime, standins.MEMBER_SHIFTS_YEARS)
    seconds = time.process_time() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brain", type=Path)
    parser.add_argument("networks", nargs="*", default=list(WRITERS))
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        print("network\teager_cpu_s\texplain_cpu_s\tratio\tpeak_gb\tconserved\toutside_brain")
        for name in arguments.networks:
            pool.submit(WRITERS[name], Path(folder)).result()
            eager_s, *_ = pool.submit(
                measure, name, "eager", arguments.brain, Path(folder)
            ).result()
            seconds, peak_gb, found = pool.submit(
                explain, name, arguments.brain, Path(folder)
            ).result()
            costs = f"{eager_s:.1f}\t{seconds:.1f}\t{seconds / eager_s:.2f}\t{peak_gb:.2f}"
            shares = f"{found.conserved_share:.2f}\t{found.outside_share:.2f}"
            print(f"{name}\t{costs}\t{shares}", flush=True)


if __name__ == "__main__":
    main()
