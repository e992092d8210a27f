"""Time each network's explanation against its plain eager forward pass, with stand-in weights.

From the repository's root: python -m benchmarks.relevance BRAIN [NETWORK ...]
BRAIN is a skull-stripped image on the 1 mm MNI152 grid. Each figure has a fresh process.
"""

import resource
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.networks import measure, parse
from benchmarks.timing import apart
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
    arguments = parse(__doc__, WRITERS)
    with tempfile.TemporaryDirectory() as folder:
        print("network\teager_cpu_s\texplain_cpu_s\tratio\tpeak_gb\tconserved\toutside_brain")
        for name in arguments.networks:
            apart(WRITERS[name], Path(folder))
            eager_s, *_ = apart(measure, name, "eager", arguments.brain, Path(folder))
            seconds, peak_gb, found = apart(explain, name, arguments.brain, Path(folder))
            costs = f"{eager_s:.1f}\t{seconds:.1f}\t{seconds / eager_s:.2f}\t{peak_gb:.2f}"
            shares = f"{found.conserved_share:.2f}\t{found.outside_share:.2f}"
            print(f"{name}\t{costs}\t{shares}", flush=True)


if __name__ == "__main__":
    main()
