"""How long each explorer takes to answer a control, in Chromium, from the input to the layout."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
import numpy as np
import torch
from playwright.sync_api import sync_playwright

from privlab import explorers
from privlab.patch.graph import Graph
from privlab.suite import studies
from privlab.suite.explorer import MIME, Explorer

# Each slider and list is moved alone, through its whole range.
MOVE = """(rounds) => [...document.querySelectorAll("[type=range], select")].flatMap((input) => {
    const list = input.matches("select"), name = list ? "selectedIndex" : "value";
    const [low, high] = list ? [0, input.length - 1] : [+input.min, +input.max];
    function move(value) {
        const began = performance.now();
        input[name] = value;
        input.dispatchEvent(new Event("input", { bubbles: true }));
        document.body.getBoundingClientRect();
        return performance.now() - began;
    }
    const start = input[name], times = [0, 0.25, 0.5, 0.75, 1].map((share) => {
        const value = Math.round(low + share * (high - low));
        const each = Array.from({ length: rounds }, () => move(value));
        return each.sort((a, b) => a - b)[rounds >> 1];
    });
    move(start);
    return times;
})"""


def _explorers() -> Iterator[tuple[str, Explorer]]:
    for study in studies.STUDIES:
        for cell in nbformat.read(study.notebook, as_version=4).cells:
            for output in cell.get("outputs", []):
                if it := output.get("data", {}).get(MIME):
                    yield it["script"], Explorer(it["script"], json.loads(it["data"]))
    graph = Graph(30, 9, 3)  # SmolLM2-135M's
    scores = graph.table(torch.randn(graph.joined.shape, generator=torch.manual_seed(0)) ** 5)
    yield f"30 layers, {len(scores):,} edges", explorers.circuit(scores)


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, explorer in _explorers():
            explorer.save(path := Path(folder, "explorer.html"))
            page.goto(path.as_uri())
            times = page.evaluate(MOVE, rounds)
            print(f"{name}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms")
