"""The circuit explorer. It draws from plain data that results.json holds, and needs no model."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from privlab import lm
from privlab.patch import circuits, eap_ig
from privlab.patch.graph import Edge, Graph
from privlab.stats import Estimate
from privlab.studies.patch.figures import KIND_COLOURS
from privlab.suite import viz

ABLATIONS = ("zero", "mean")
MAX_LINES = 140
SHARED, FAINT = viz.ORANGE, "#d9dde2"
TITLES = {
    "shared": "What every kind of PII shares",
    "as_written": "PATCH as written",
    "guarded": "The guarded patch",
}
GUARDED = "patch_guarded"


class Setting(NamedTuple):
    circuit: str  # a kind, "shared" or "as_written"
    percentile: int
    ablation: str

    def __str__(self) -> str:
        method = "patch_as_written@" if self.circuit == "as_written" else f"heads@{self.circuit}_"
        return f"{method}{self.percentile}_{self.ablation}"


def edges_for(scores: pd.DataFrame, circuit: str, percentile: int) -> list[Edge]:
    """Apart from the algorithm as written, only edges that leave a head are ranked."""
    if circuit == "as_written":
        return circuits.shared(scores, percentile)
    heads = circuits.from_heads(scores)
    return circuits.shared(heads if circuit == "shared" else heads[[circuit]], percentile)


@torch.no_grad()
def attention(llm: lm.LanguageModel, text: str) -> dict[str, Any]:
    """Each head's pattern on `text`: a byte for each (query, key), in hexadecimal."""
    ids, graph = llm.prompt(llm.bos + text), Graph.of(llm.network)
    _, cache = eap_ig.bridge_to(llm.network).run_with_cache(
        torch.tensor([ids], device=llm.device), names_filter=lambda name: "hook_pattern" in name
    )
    patterns = {
        f"a{layer}.h{head}": (255 * pattern).round().byte().cpu().numpy().tobytes().hex()
        for layer in range(graph.layers)
        for head, pattern in enumerate(cache[f"blocks.{layer}.attn.hook_pattern"][0])
    }
    return {"tokens": ["⟨start⟩", *(llm.tokenizer.decode(i) for i in ids[1:])], "heads": patterns}


def explorer_data(
    graph: Graph,
    scores: pd.DataFrame,
    cuts: Mapping[str, Sequence[Edge]],
    results: Mapping[str, Mapping[str, Estimate]],
    patterns: Mapping[str, Any],
) -> dict[str, Any]:
    """`cuts` and `results` are by method. Tables are kept as text, which is a tenth the size."""
    used = scores[scores.index.isin([edge for edges in cuts.values() for edge in edges])]
    shown = [*(f"{kind}_recall" for kind in scores), "recall", "perplexity", "non_pii_perplexity"]
    return {
        "shape": [graph.layers, graph.heads, graph.key_heads],
        "edges": used.to_csv(float_format="%.3g"),
        "cuts": {
            method: " ".join(map(str, np.flatnonzero(used.index.isin(list(edges)))))
            for method, edges in cuts.items()
        },
        "outcomes": {
            method: {name: results[method][name].value for name in shown if name in results[method]}
            for method in ("undefended", *cuts)
        },
        "attention": patterns,
    }


class Explorer:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self.graph, self.outcomes = Graph(*data["shape"]), data["outcomes"]
        self.attention = data["attention"]
        self.scores = pd.read_csv(io.StringIO(data["edges"]), index_col=[0, 1]).abs()
        self.cuts = {
            m: self.scores.index[list(map(int, c.split()))] for m, c in data["cuts"].items()
        }
        self.kinds = list(self.scores)
        layers, heads = self.graph.layers, self.graph.heads
        self.positions = {"embed": (0.0, -1.0), "logits": (0.0, 2.0 * layers)}
        for layer in range(layers):
            self.positions[f"m{layer}"] = 0.0, 2.0 * layer + 1
            for head, x in enumerate(np.linspace(-1, 1, heads)):
                self.positions[f"a{layer}.h{head}"] = x, 2.0 * layer

    def links(self, method: str, circuit: str, percentile: int) -> pd.DataFrame:
        """The cut edges between parts, a head's query, key and value as one. Weakest first."""
        scores = self.scores.loc[self.cuts[method]]
        common = self.cuts[str(Setting("shared", percentile, "zero"))]
        weight = scores[circuit] if circuit in self.kinds else scores.mean(axis=1)
        is_shared = scores.index.isin(common) if circuit in self.kinds else circuit != "guarded"
        links = pd.DataFrame({"weight": weight, "shared": is_shared}).reset_index()
        links["reader"] = [circuits.heads_reading(r, self.graph) or [r] for r in links["reader"]]
        merged = links.explode("reader").groupby(["writer", "reader"])
        return merged.agg({"weight": "sum", "shared": "any"}).reset_index().sort_values("weight")

    def figure(
        self, circuit: str = "shared", percentile: int = 95, ablation: str = "zero", head: str = ""
    ) -> Figure:
        """Without a `head`, it shows the one that carries most of the circuit."""
        guarded = circuit == "guarded"
        method = GUARDED if guarded else str(Setting(circuit, percentile, ablation))
        links = self.links(method, circuit, percentile)
        load = pd.concat([links.groupby(end)["weight"].sum() for end in ("writer", "reader")])
        load = load.groupby(level=0).sum().reindex(list(self.attention["heads"])).fillna(0)
        head = head or str(load.idxmax())

        figure = Figure((11.2, 6.3))  # 16:9
        figure.set_layout_engine("none")  # which would double the time
        count = f"{len(self.cuts[method]):,} of {int(self.graph.joined.sum()):,} edges cut"
        how = "chosen by search" if guarded else f"{percentile}th percentile, {ablation} ablation"
        title = TITLES.get(circuit, f"The circuit that leaks a {circuit}")
        figure.text(0.02, 0.945, title, size=16, weight="bold", color=viz.INK)
        figure.text(0.02, 0.905, f"{count}: {how}", color="#555c66")
        colour = KIND_COLOURS.get(circuit, viz.colour(GUARDED))
        self._draw_graph(figure.add_axes((0.01, 0.05, 0.6, 0.83)), links, load, head, colour)
        self._draw_outcome(figure.add_axes((0.72, 0.7, 0.25, 0.2)), self.outcomes[method])
        self._draw_attention(figure.add_axes((0.72, 0.11, 0.25, 0.42)), head)
        return figure

    def _curve(self, writer: str, reader: str) -> np.ndarray:
        """A Bézier curve that leaves and arrives upright, and bows round whatever is in line."""
        (x0, y0), (x1, y1) = self.positions[writer], self.positions[reader]
        rise = y1 - y0
        bow = (abs(x1 - x0) < 0.05) * (rise - 1) / self.graph.layers * (0.5 if y0 % 4 < 2 else -0.5)
        points = [(x0, y0), (x0 + bow, y0 + rise / 2), (x1 + bow, y1 - rise / 2), (x1, y1)]
        t = np.linspace(0, 1, 30)[:, None]
        return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ points

    def _draw_graph(
        self, ax: Axes, links: pd.DataFrame, load: pd.Series, chosen: str, colour: str
    ) -> None:
        drawn, layers = links.tail(MAX_LINES), self.graph.layers
        strength = np.cbrt(drawn["weight"].to_numpy(float) / max(drawn["weight"].max(), 1e-12))
        shades = [SHARED if is_shared else colour for is_shared in drawn["shared"]]
        lines = LineCollection(
            list(map(self._curve, drawn["writer"], drawn["reader"])),
            colors=[to_rgba(c, 0.4 + 0.55 * s) for c, s in zip(shades, strength, strict=True)],
            linewidths=0.4 + 5 * strength**1.7,
        )
        ax.add_collection(lines)

        scale = min(1.0, 7 / layers)  # a deep model gets smaller dots
        x, y = np.array([self.positions[head] for head in load.index]).T
        sizes = scale * (30 + 260 * np.sqrt(load / max(load.max(), 1e-12)))
        ax.scatter(x, y, sizes, np.where(load > 0, viz.INK, FAINT), edgecolors="w", zorder=3)
        ring = {"facecolors": "none", "edgecolors": viz.RED, "linewidths": 2, "zorder": 4}
        ax.scatter(*self.positions[chosen], (np.sqrt(sizes[chosen]) + 7) ** 2, **ring)  # type: ignore[arg-type]
        middle = {"ha": "center", "va": "center", "size": 4 + 5 * scale}
        pill = {"boxstyle": f"round,pad={0.3 * scale}", "fc": "w", "ec": viz.INK, "lw": 0.8}
        names = {f"m{layer}": f"MLP {layer}" for layer in range(layers)}
        for part, name in (names | {"embed": "embeddings", "logits": "logits"}).items():
            ax.text(*self.positions[part], name, bbox=pill, zorder=5, **middle)  # type: ignore[arg-type]
        for layer in range(0, layers, 1 + layers // 13):
            ax.text(-1.09, 2 * layer, f"layer {layer}", color="#555c66", ha="right", va="center")
        for head in range(self.graph.heads):
            ax.text(x[head], -0.035 * layers - 0.3, str(head), color=viz.GREY, **middle)  # type: ignore[arg-type]

        kinds = {
            SHARED: "shared by every kind",
            colour: "other edges" if SHARED in shades else "cut",
        }
        keys = [Line2D([], [], color=c, lw=3, label=kinds[c]) for c in kinds if c in shades]
        note = f"the {len(drawn)} strongest links; " if len(links) > len(drawn) else ""
        keys.append(Line2D([], [], lw=0, label=f"{note}wider: larger score; dots: heads"))
        ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(0, 0.02), ncols=3, fontsize=8.5)
        ax.set(xlim=(-1.3, 1.1), ylim=(-1.6 - 0.02 * layers, 2.04 * layers + 0.3))
        ax.set_axis_off()

    def _draw_outcome(self, ax: Axes, after: Mapping[str, float]) -> None:
        before = self.outcomes["undefended"]
        kinds = [kind for kind in self.kinds if f"{kind}_recall" in before]
        for row, kind in enumerate(kinds):
            was, now = before[f"{kind}_recall"], after[f"{kind}_recall"]
            ax.barh(row, was, 0.75, color=FAINT)
            ax.barh(row, now, 0.45, color=KIND_COLOURS[kind])
            ax.text(-0.02, row, kind, ha="right", va="center")
            ax.text(max(was, now) + 0.02, row, f"{was:.0%} → {now:.0%}", va="center", size=8.5)
        ax.set(xlim=(0, 1.25), ylim=(max(len(kinds), 3) - 0.5, -0.5))
        ax.set_axis_off()
        ax.text(
            -0.3, 1.12, "Values extracted, before → after", weight="bold", transform=ax.transAxes
        )
        labels = {"perplexity": "Perplexity", "non_pii_perplexity": "On non-PII tokens"}
        for line, (name, label) in enumerate(labels.items()):
            now, times = after[name], after[name] / before[name]
            change = f"{times - 1:+.0%}" if times < 3 else f"×{times:,.0f}"
            text = f"{label}: {before[name]:,.2f} → {now:,.{2 * (now < 1000)}f} ({change})"
            shade = viz.RED if times > 1.1 else viz.INK
            ax.text(-0.3, -0.2 - 0.17 * line, text, color=shade, transform=ax.transAxes)

    def _draw_attention(self, ax: Axes, head: str) -> None:
        words = self.attention["tokens"]
        pattern = np.frombuffer(bytes.fromhex(self.attention["heads"][head]), np.uint8)
        pattern = pattern.reshape(len(words), -1)
        future = np.triu(np.ones_like(pattern, dtype=bool), 1)
        # Idle heads rest on the start token, which would outshine all else.
        darkest = max(pattern[:, 1:].max(), 1)
        shades = PowerNorm(0.6, 0, darkest)
        ax.imshow(np.ma.masked_array(pattern, future), "Reds", shades, aspect="auto")
        ax.imshow(pattern[:, :1], "Greys", vmin=0, vmax=500, aspect="auto")
        ax.set_xlim(-0.5, len(words) - 0.5)
        size = min(7.5, 170 / len(words))
        for i, word in enumerate(words):
            ax.text(-0.8, i, word, ha="right", va="center", size=size)
            ax.text(
                i, len(words) - 0.2, word.strip(), ha="center", va="top", size=size, rotation=90
            )
        ax.set_axis_off()
        layer, number = head[1:].split(".h")
        title = f"Where head {number} of layer {layer} looks"
        ax.text(-0.3, 1.06, title, weight="bold", color=viz.RED, transform=ax.transAxes)
        note = f"rows attend to columns,\nbefore the patch;\ndarkest red: {darkest / 255:.2f}"
        ax.text(1, 0.97, note, ha="right", va="top", size=8, color=viz.GREY, transform=ax.transAxes)

    def widget(self) -> widgets.Widget:
        def buttons(name: str, options: Any) -> widgets.ToggleButtons:
            style = {"button_width": "auto", "description_width": "initial"}
            return widgets.ToggleButtons(options=options, description=name, style=style)

        names = ["shared", *self.kinds, "as_written", "guarded"]
        heads = [(h[1:].replace(".h", "."), h) for h in self.attention["heads"]]
        controls = {
            "circuit": buttons("circuit", [(name.replace("_", " "), name) for name in names]),
            "percentile": buttons("percentile", circuits.PERCENTILES),
            "ablation": buttons("ablation", ABLATIONS),
            "head": widgets.Dropdown(options=[("strongest", ""), *heads], description="layer.head"),
        }
        picture = widgets.Image(layout={"max_width": "100%", "object_fit": "contain"})

        def redraw(_: object = None) -> None:
            fixed = controls["circuit"].value == "guarded"
            controls["percentile"].disabled = controls["ablation"].disabled = fixed
            figure = self.figure(**{name: control.value for name, control in controls.items()})
            figure.savefig(png := io.BytesIO(), dpi=100, pil_kwargs={"compress_level": 1})
            picture.value = png.getvalue()

        for control in controls.values():
            control.observe(redraw, "value")
        redraw()
        row = widgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        return widgets.VBox([row, picture])
