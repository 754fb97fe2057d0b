import pytest

# It imports no torch, so that a point takes seconds.
WORK = """
import os, pathlib, time
from privlab.suite import results

assert level >= 0, "too low"
if marker := os.environ.get("STALL"):
    pathlib.Path(marker).write_text(str(os.getpid()))
    time.sleep(600)
text = "" if data == "builtin" else pathlib.Path(data).read_text()
metric = dict(method="m", metric="size", value=level + seed + len(text), low=None, high=None, n=1)
verdict = "reproduced" if seed else "inconclusive"
results.write(pathlib.Path(os.environ["PRIVLAB_OUT"]), dict(
    study="toy", profile=profile, seconds=1, peak_memory_mb=1, stages=[], metrics=[metric],
    parameters=dict(profile=profile, seed=seed, data=data, level=level), series={},
    environment=dict(threads=os.environ["OMP_NUM_THREADS"], read=data, pid=os.getpid()),
    claims=[dict(id="toy-1", statement="", paper="", measured="", verdict=verdict)],
))
"""


@pytest.fixture
def toy(add_toy):
    """Its metric adds up its parameters."""
    return add_toy(WORK)
