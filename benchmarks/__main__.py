"""Time privlab beside the stock libraries, and check that both give the same answer."""

import argparse
import importlib
import os
import subprocess
import sys

import torch

from privlab.lm.loading import best_dtype
from privlab.suite import environment, runner

PARTS = ("lm", "dp", "circuits", "counterfactuals", "survival", "scaling", "explorers")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--rounds", type=int, default=5, help="each time is the median of so many")

if __name__ == "__main__":
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if "GLIBC_TUNABLES" not in os.environ:  # both sides get the allocator that a run's kernel has
        tuned = os.environ | {"GLIBC_TUNABLES": runner.ALLOCATOR}
        sys.exit(subprocess.call([sys.executable, "-m", "benchmarks", *sys.argv[1:]], env=tuned))
    print(environment.describe()["hardware"], best_dtype(torch.device("cpu")))
    for part in args.parts or PARTS:
        importlib.import_module(f"benchmarks.{part}").main(args.rounds)
