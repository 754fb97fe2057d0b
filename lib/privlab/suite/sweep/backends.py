"""Where points run: on this machine, or on a Ray cluster."""

import logging
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import joblib
import psutil

from privlab.errors import InputError
from privlab.lm.loading import choose_device
from privlab.suite import notebooks, parameters, report, results
from privlab.suite.files import set_aside
from privlab.suite.sweep import child, grid
from privlab.suite.sweep.grid import Point

# What a point is taken to need. The figure for "paper" is a language model's.
MEMORY_GB = {"smoke": 1.5, "laptop": 6, "paper": 24}
RETRIES = 3  # after a lost node. A point that fails by itself would only fail again.


def _memory(points: Sequence[Point]) -> int:
    def gigabytes(point: Point) -> float:
        profile = point.values["profile"]
        tabular = "model" not in point.values
        return MEMORY_GB["laptop" if profile == "paper" and tabular else profile]

    return int(max(map(gigabytes, points)) * 2**30)


@dataclass(frozen=True)
class Here:
    jobs: int
    threads: int  # for each

    @classmethod
    def sized(cls, points: Sequence[Point], jobs: int | None) -> "Here":
        cores = joblib.cpu_count(only_physical_cores=True)  # it heeds a container's limits
        room = max(psutil.virtual_memory().available // _memory(points), 1)
        devices = {choose_device(point.values.get("device", "cpu")).type for point in points}
        wanted = jobs or (min(cores, room) if devices == {"cpu"} else 1)
        return cls(at_once := min(wanted, len(points)), max(cores // at_once, 1))

    def run(self, point: Point, folder: Path, fresh: bool) -> str:
        return child.run(point.study, point.values, folder, self.threads, fresh)


def _live_nodes() -> list[Mapping[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _parcel(point: Point) -> dict[str, bytes]:
    """The user's files that a node needs, by their paths in its scratch folder."""
    inputs = parameters.own_inputs(point.values).items()
    files = {f"inputs/{name}{path.suffix}": path for name, path in inputs if path.is_file()}
    if own := point.study.path:
        for path in [own, *notebooks.modules_beside(own)]:
            files[f"code/{path.relative_to(own.parent).as_posix()}"] = path
    return {name: path.read_bytes() for name, path in files.items()}


def _on_a_node(
    point: Point, parcel: Mapping[str, bytes], code: str, threads: int, fresh: bool
) -> tuple[str, bytes | None]:
    """Why the point failed, if it did, and its folder as a zip file."""
    with tempfile.TemporaryDirectory() as scratch:
        study, values, folder = point.study, dict(point.values), Path(scratch) / "point"
        for name, content in parcel.items():
            (copy := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        values |= {copy.stem: str(copy) for copy in Path(scratch).glob("inputs/*")}
        if study.path:
            study = replace(study, path=Path(scratch, "code", study.path.name))
        if grid.code_checksum(study) != code:
            return "its node has another version of privlab, or of the notebook", None
        # Ray leaves a node's GPUs in sight of a task that has reserved none.
        failure = child.run(study, values, folder, threads, fresh, point.needs_gpu)
        return failure, Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()


@dataclass(frozen=True)
class Cluster:
    jobs: int
    threads: int

    @classmethod
    def sized(
        cls, points: Sequence[Point], jobs: int | None, nodes: Sequence[Mapping[str, float]]
    ) -> "Cluster":
        """Ray would wait for ever for a node that does not exist, so we look first."""
        needs = {"CPU": 1, "memory": _memory(points), "GPU": int(any(p.needs_gpu for p in points))}
        room = [
            (int(node["CPU"]), slots)
            for node in nodes
            if (slots := min(int(node.get(kind, 0) // n) for kind, n in needs.items() if n))
        ]
        if not room:
            wanted = "a GPU" if needs["GPU"] else "a CPU"
            raise InputError(
                f"no node of the cluster has {wanted} and {needs['memory'] / 2**30:g} GB of memory"
            )
        at_once = min(jobs or sum(slots for _, slots in room), len(points))
        each_node = -(-at_once // len(room))
        return cls(at_once, min(cores // min(slots, each_node) for cores, slots in room))

    def run(self, point: Point, folder: Path, fresh: bool) -> str:
        import ray

        name, parcel = point.study.folder, _parcel(point)
        task = ray.remote(_on_a_node).options(
            num_cpus=self.threads,
            num_gpus=int(point.needs_gpu),
            memory=_memory([point]),
            max_retries=RETRIES,
        )
        sent = parcel, grid.code_checksum(point.study)
        try:
            promised = task.remote(point, *sent, self.threads, fresh)
            while not ray.wait([promised], timeout=10)[0]:
                self.sized([point], 1, _live_nodes())  # is there still a node that could run it?
            failure, packed = ray.get(promised)
        except InputError as error:
            ray.cancel(promised)
            return str(error)
        except ray.exceptions.RayError as error:
            return f"Ray could not run it: {str(error).strip().splitlines()[-1]}"
        if packed is not None:
            with tempfile.TemporaryDirectory() as scratch:
                (archive := Path(scratch) / "point.zip").write_bytes(packed)
                shutil.unpack_archive(archive, returned := Path(scratch) / "point")
                if (returned / name).exists():
                    set_aside(folder / name)
                shutil.copytree(returned, folder, dirs_exist_ok=True)
        if parcel and not failure:  # the node knew the files by their copies' names
            results.write(folder / name, results.read(folder / name) | {"parameters": point.values})
            report.write(folder)
        return failure


@contextmanager
def opened(
    address: str | None, points: Sequence[Point], jobs: int | None
) -> Iterator[Here | Cluster]:
    if address is None:
        yield Here.sized(points, jobs)
        return
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs the extra `ray`: pip install ray") from error
    try:
        if (head := urlsplit(f"//{address}")).port:  # Ray would go on trying for minutes
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot join the Ray cluster at {address}: {reason}") from error
    try:
        yield Cluster.sized(points, jobs, _live_nodes())
    finally:
        ray.shutdown()
