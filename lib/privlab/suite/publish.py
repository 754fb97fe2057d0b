"""Makes a finished run the reference: `python -m privlab.suite.publish RUN`."""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from privlab import folders
from privlab.errors import InputError
from privlab.suite import pages, parameters, regression, results, runner, seeds, studies


def publish(folder: Path) -> Path:
    """Copy the results; for the default run, also its figures and the notebook's outputs."""
    run = results.read(folder)
    study, values = studies.find(run["study"]), run["parameters"]
    defaults = {name: p.default for name, p in parameters.declared(study.notebook).items()}
    unusual = {name for name in values if values[name] != defaults[name]}
    switches = {name for name in values if isinstance(values[name], bool)}
    allowed = {"profile", "data", "seed", *switches}
    if {"data", "seed"} <= unusual:  # a benchmark's second seed may leave the costly rivals out
        allowed.add("methods")
    if unusual - allowed or Path(values["data"]).suffix:
        raise InputError("a reference uses built-in or benchmark data, and default parameters")
    # A profile's reference shows its true time, which a run from the cache does not measure.
    # Benchmarks and the slow sections take hours, and may have been resumed.
    reference = results.reference_run(values) / study.name
    fresh = not any(stage["cached"] for stage in run["stages"])
    replaces = fresh or bool(unusual - {"profile"})
    if not replaces:
        if amended := _amended(run, stored := results.read(reference)):
            run, replaces = amended, True
        elif run["metrics"] != stored["metrics"]:  # the notebook would show what the file lacks
            moved = regression.differences(run, stored) or ["a metric moved a little"]
            raise InputError(f"{moved[0]}: run it again with --fresh")

    # Only built-in data may be quoted, so benchmarks contribute their aggregate figures alone.
    if not unusual:
        notebook = _without_run_details(nbformat.read(folder / "notebook.ipynb", as_version=4))
        current = nbformat.read(study.notebook, as_version=4)
        if [cell.source for cell in notebook.cells] != [cell.source for cell in current.cells]:
            raise InputError(f"{study.notebook.name} was edited after this run: run it again")
        nbformat.write(notebook, study.notebook)
        figures = folders.project() / "figures" / study.notebook_name
        shutil.rmtree(figures, ignore_errors=True)
        shutil.copytree(folder / "figures", figures)
    if replaces:  # nothing is drawn from another seed's run
        _retire_other_seeds(run, reference)
        results.write(reference, run | {"series": {}} if "seed" in unusual else run)
        (reference / results.STALE).unlink(missing_ok=True)
    return reference


def _retire_other_seeds(run: results.Results, reference: Path) -> None:
    """Once a change has moved the results, older seeds would pass that change off as chance."""
    if not (reference / results.FILE).exists():
        return
    if regression.differences(run, stored := results.read(reference), seeds.spread(stored)):
        for other in seeds.references(run):
            folder = results.reference_run(other["parameters"]) / run["study"]
            older = other["environment"].get("commit") != run["environment"].get("commit")
            if older and other["parameters"]["seed"] and folder != reference:
                shutil.rmtree(folder)
                print(f"The results moved, so {folder} is out of date and was removed")


def refresh_start_page() -> None:
    """Notebook 00 is stored with what it draws from the references."""
    with tempfile.TemporaryDirectory() as folder:
        executed = runner.execute_notebook(studies.start_page(), {}, Path(folder) / "start.ipynb")
    nbformat.write(_without_run_details(executed), studies.start_page())


def _amended(run: results.Results, reference: results.Results) -> results.Results | None:
    """`run` with the cost of all its stages, if those that it reused are the reference's own."""
    reused = {(stage["name"], stage["seconds"]) for stage in run["stages"] if stage["cached"]}
    if not reused <= {(stage["name"], stage["seconds"]) for stage in reference["stages"]}:
        return None
    return run | {
        "seconds": round(run["seconds"] + sum(seconds for _, seconds in reused), 1),
        "peak_memory_mb": max(run["peak_memory_mb"], reference["peak_memory_mb"]),
    }


def _without_run_details(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Drop local paths, time stamps, and widgets that are dead without their kernel."""
    notebook.metadata.pop("papermill", None)
    for cell in notebook.cells:
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if not cell.metadata.get("tags"):
            cell.metadata.pop("tags", None)
    return pages.without_widgets(notebook)


if __name__ == "__main__":
    try:
        for study_folder in results.study_folders(Path(sys.argv[1])):
            print(f"Published {(published := publish(study_folder))}")
            shown = ("reference", f"reference-{studies.find(published.name).verdict_data}")
            if published.parent.name in shown:
                refresh_start_page()
    except InputError as error:
        sys.exit(f"publish: {error}")
