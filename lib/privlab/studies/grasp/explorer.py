"""Rewrites as marked changes, and the two widgets of notebook 02."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from html import escape

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

from privlab.grasp import Anonymizer, Reward
from privlab.grasp.grpo import advantages
from privlab.suite import viz

GONE, NEW = "background:#ffd9c7;color:#1d232b", "background:#cfe6f5;color:#1d232b"
BAR = 2.2  # em for each unit of advantage


def marked(text: str, rewrite: str) -> str:
    """HTML in which what went is struck out, and what came is underlined."""
    parts, before, after = [], text.split(), rewrite.split()
    for _, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        old, new = " ".join(before[a:b]), " ".join(after[c:d])
        if old == new:
            parts.append(escape(old))
            continue
        parts += [f'<del style="{GONE}">{escape(old)}</del>'] if old else []
        parts += [f'<ins style="{NEW}">{escape(new)}</ins>'] if new else []
    return " ".join(parts)


def _table(rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> str:
    """The cells are HTML."""
    style = 'style="text-align:left;padding:.25em .6em;line-height:1.45;vertical-align:top"'
    lines = ["".join(f"<th {style}>{cell}</th>" for cell in header)]
    lines += ["".join(f"<td {style}>{cell}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines if line)
    return f'<table class="tex2jax_ignore mathjax_ignore" style="table-layout:auto">{body}</table>'


def show_rewrites(rows: Sequence[tuple[str, str, str]]) -> None:
    """Each row is a name, a text and its rewrite."""
    page = _table([[f"<b>{escape(name)}</b>", marked(*pair)] for name, *pair in rows])
    plain = "\n".join(f"{name}: {rewrite}" for name, _, rewrite in rows)
    display({"text/html": page, "text/plain": plain}, raw=True)


def _bar(advantage: float) -> str:
    left, colour = BAR * (2.5 + min(advantage, 0)), viz.BLUE if advantage > 0 else viz.RED
    shape = f"margin-left:{left:.2f}em;width:{BAR * abs(advantage):.2f}em;height:1.1em"
    return f'<div style="width:{5 * BAR}em"><div style="{shape};background:{colour}"></div></div>'


@dataclass
class RewardExplorer:
    """Groups of rewrites with their reward's parts. It needs no model."""

    groups: Mapping[str, pd.DataFrame]

    def page(self, group: str, reward: Reward) -> str:
        parts = self.groups[group]
        rewards, failed = reward(parts), reward.failures(parts)
        ranked = parts.assign(
            reward=rewards,
            advantage=advantages(rewards.to_numpy()),
            failed=[", ".join(failed.columns[row]) for row in failed.to_numpy()],
        ).sort_values("reward", ascending=False, kind="stable")
        numbers = ["privacy", "utility", "length", "reward"]
        rows = [
            [
                marked(row["text"], row["rewrite"]),
                *(f"{row[name]:.2f}" for name in numbers),
                row["failed"],
                f"{row['advantage']:+.2f}",
                _bar(row["advantage"]),
            ]
            for row in ranked.to_dict("records")
        ]
        return _table(rows, ["rewrite, the best first", *numbers, "guard", "advantage", ""])

    def show(self, group: str, reward: Reward) -> None:
        display({"text/html": self.page(group, reward), "text/plain": group}, raw=True)

    def widget(self, start: Reward) -> widgets.Widget:
        share = {"min": 0, "max": 1, "step": 0.05, "style": {"description_width": "initial"}}
        group = widgets.Dropdown(options=list(self.groups), description="group")
        weight = widgets.FloatSlider(start.privacy_weight, description="privacy weight", **share)
        floor = widgets.FloatSlider(start.floor, description="utility floor", **share)
        band = widgets.FloatRangeSlider(
            value=(start.shortest, start.longest), description="length band", **share | {"max": 3}
        )
        controls, page = [group, weight, floor, band], widgets.HTML()

        def redraw(_: object = None) -> None:
            ends = dict(zip(("shortest", "longest"), band.value, strict=True))
            reward = Reward(privacy_weight=weight.value, floor=floor.value, **ends)
            page.value = self.page(group.value, reward)

        for control in controls:
            control.observe(redraw, "value")
        redraw()
        return widgets.VBox([widgets.HBox(controls, layout={"flex_flow": "row wrap"}), page])


@dataclass
class Box:
    """The reader's own text, round by round."""

    anonymizer: Anonymizer
    rounds: int

    def page(self, text: str) -> str:
        if not text.strip():
            return "Type a sentence or two."
        rows, before = [["your text", escape(text), self._guesses(text), ""]], text
        for number, (rewrite,) in enumerate(self.anonymizer.by_round([text], self.rounds), 1):
            if number == 1 or rewrite.text != before:
                flags = escape(", ".join(rewrite.flags)) or "none"
                cells = marked(before, rewrite.text), self._guesses(rewrite.text), flags
                rows.append([f"round {number}", *cells])
            before = rewrite.text
        return _table(rows, ["", "", "the adversary guesses", "flags"])

    def _guesses(self, text: str) -> str:
        said = [f"{a}: {value} ({sure:.0%})" for a, value, sure in self.anonymizer.guesses(text)]
        return "<br>".join(map(escape, said)) or "nothing"

    def show(self, text: str) -> None:
        display({"text/html": self.page(text), "text/plain": text}, raw=True)

    def widget(self, text: str) -> widgets.Widget:
        typed = widgets.Textarea(text, rows=3, layout={"width": "48em", "max_width": "95%"})
        button, page = widgets.Button(description="Rewrite"), widgets.HTML()

        def rewrite(_: object) -> None:
            page.value = "Rewriting…"
            page.value = self.page(typed.value)

        button.on_click(rewrite)
        return widgets.VBox([typed, button, page])
