"""Where points run: on this machine, or on a Ray cluster."""

import logging
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import joblib
import psutil

from privlab.errors import InputError
from privlab.suite import report, results, studies
from privlab.suite.files import set_aside
from privlab.sweep import child, grid
from privlab.sweep.grid import Point

MEMORY_GB = {"smoke": 1.5, "laptop": 6, "paper": 24}  # set aside for a point
RETRIES = 3  # after a lost node. A point that fails by itself would only fail again.


def _memory(points: Sequence[Point]) -> int:
    return int(max(MEMORY_GB[point.values["profile"]] for point in points) * 2**30)


@dataclass(frozen=True)
class Here:
    jobs: int
    threads: int  # for each

    @classmethod
    def sized(cls, points: Sequence[Point], jobs: int | None) -> "Here":
        cores = joblib.cpu_count(only_physical_cores=True)  # it heeds a container's limits
        room = max(psutil.virtual_memory().available // _memory(points), 1)
        wanted = jobs or (1 if any(point.needs_gpu for point in points) else min(cores, room))
        return cls(at_once := min(wanted, len(points)), max(cores // at_once, 1))

    def run(self, point: Point, folder: Path, fresh: bool) -> str:
        return child.run(point.study.name, point.values, folder, self.threads, fresh)


def _on_a_node(
    study: str, values: Mapping[str, Any], data: bytes | None, code: str, threads: int, fresh: bool
) -> tuple[str, bytes | None]:
    """Why the point failed, if it did, and its folder as a zip file."""
    if grid.code_checksum(studies.find(study)) != code:
        return "its node has another version of privlab, or of the notebook", None
    with tempfile.TemporaryDirectory() as scratch:
        if data is not None:
            (copy := Path(scratch) / f"data{Path(values['data']).suffix}").write_bytes(data)
            values = {**values, "data": str(copy)}
        failure = child.run(study, values, folder := Path(scratch) / "point", threads, fresh)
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

        name, data = point.study.name, point.data_file
        task = ray.remote(_on_a_node).options(
            num_cpus=self.threads,
            num_gpus=int(point.needs_gpu),
            memory=_memory([point]),
            max_retries=RETRIES,
        )
        sent = data.read_bytes() if data else None, grid.code_checksum(point.study)
        try:
            failure, packed = ray.get(task.remote(name, point.values, *sent, self.threads, fresh))
        except ray.exceptions.RayError as error:
            return f"Ray could not run it: {str(error).strip().splitlines()[-1]}"
        if packed is not None:
            with tempfile.TemporaryDirectory() as scratch:
                (archive := Path(scratch) / "point.zip").write_bytes(packed)
                set_aside(folder / name)
                shutil.unpack_archive(archive, folder)
        if data and not failure:  # the node knew the file by its copy's name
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
        raise InputError("--ray needs the extra: pip install 'privlab[ray]'") from error
    try:
        if (head := urlsplit(f"//{address}")).port:  # Ray would go on trying for minutes
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot join the Ray cluster at {address}: {reason}") from error
    try:
        yield Cluster.sized(points, jobs, [n["Resources"] for n in ray.nodes() if n["Alive"]])
    finally:
        ray.shutdown()
