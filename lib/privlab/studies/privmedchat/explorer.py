"""The two widgets of notebook 04. Neither needs a model."""

from collections.abc import Mapping
from dataclasses import dataclass

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

from privlab.dp.accounting import Ledger, Stage
from privlab.studies.privmedchat import figures
from privlab.suite import viz
from privlab.suite.teaching import say


def _slider(name: str, value: float, options: list[float]) -> widgets.SelectionSlider:
    return widgets.SelectionSlider(
        options=[(f"{option:,.6g}", option) for option in sorted({*options, value})],
        value=value,
        description=name,
        continuous_update=False,
        layout={"width": "21em"},
    )


@dataclass
class Planner:
    """The ε of any plan, starting from the stages that were run."""

    records: int
    ledger: Ledger

    def settings(self) -> dict[str, float]:
        found: dict[str, float] = {"records": self.records}
        for name, (noise, sample_rate, steps) in self.ledger.stages.items():
            batch = round(sample_rate * self.records)
            found |= {f"{name} batch": batch, f"{name} steps": steps, f"{name} noise": noise}
        return found

    def draw(self, **settings: float) -> None:
        records, ledger = settings["records"], Ledger(self.ledger.delta)
        for name in self.ledger.stages:
            batch, steps, noise = (settings[f"{name} {s}"] for s in ("batch", "steps", "noise"))
            ledger = ledger.after(name, Stage(noise, min(batch / records, 1), int(steps)))
        say(f"With {records:,} records, ε = {ledger.epsilon():.2f} at δ = {ledger.delta:g}.")
        if ledger.delta * records >= 1:
            say("That δ is too large for so many: it would allow publishing a record at random.")
        viz.show(figures.spending(ledger.separately(), ledger.epsilon()))

    def widget(self) -> widgets.Widget:
        options: dict[str, list[float]] = {
            "records": [300, 1000, 3000, 10_000, 30_000, 100_000, 1_000_000],
            "batch": [8, 16, 32, 64, 128, 256, 512, 1024],
            "steps": [0, 10, 30, 100, 300, 1000],
            "noise": [0.4, 0.5, 0.6, 0.8, 1, 1.5, 2, 4, 8],
        }
        sliders = {
            name: _slider(name.split()[-1], value, options[name.split()[-1]])
            for name, value in self.settings().items()
        }
        columns = [
            widgets.VBox(
                [widgets.Label(stage), *(s for n, s in sliders.items() if stage in n.split())]
            )
            for stage in self.ledger.stages
        ]
        row = widgets.HBox(columns, layout={"flex_flow": "row wrap"})
        return widgets.VBox(
            [sliders["records"], row, widgets.interactive_output(self.draw, sliders)]
        )


@dataclass
class RewardExplorer:
    """Each run's answers, before PPO and at each checkpoint."""

    replays: Mapping[str, pd.DataFrame]

    def most_helped(self) -> int:
        """The patient whose entity F1 rose most in the first run."""
        f1 = next(iter(self.replays.values())).set_index(["done", "item"])["entity_f1"]
        return int((f1.loc[100] - f1.loc[0]).fillna(0).idxmax())

    def answers(self, patient: int, done: int) -> None:
        cases = {
            name: replay[replay["item"] == patient].set_index("done")
            for name, replay in self.replays.items()
        }
        first = next(iter(cases.values())).loc[0]
        say(f"Patient: {first['patient']}")
        say(f"Doctor: {first['doctor']}")
        rows = {
            f"{name}, {when}": case.loc[at, ["answer", "reward", "kl", "entity_f1"]]
            for name, case in cases.items()
            for when, at in [("before", 0), (f"at {done}%", done)]
        }
        display(pd.DataFrame(rows).T.infer_objects().round(2))

    def draw(self, patient: int, done: int) -> None:
        self.answers(patient, done)
        viz.show(figures.ppo_curves(self.replays, done))

    def widget(self) -> widgets.Widget:
        replay = next(iter(self.replays.values()))
        patients = replay.drop_duplicates("item")[["patient", "item"]].to_numpy().tolist()
        return widgets.interactive(
            self.draw,
            patient=widgets.Dropdown(
                options=list(map(tuple, patients)),
                value=self.most_helped(),
                layout={"width": "44em"},
            ),
            done=_slider("% of PPO", 100, replay["done"].unique().tolist()),
        )
