"""The `privlab` command. Exit status: 0 done, 1 a run or a check failed, 2 bad input."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from privlab import folders
from privlab.data.text import printable
from privlab.errors import InputError, unknown
from privlab.suite import files, parameters, regression, results, studies, workspace
from privlab.suite.sweep import grid

LATEST, SWEEPS = "papermill_runs/latest", "papermill_runs/sweep"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _list(args: argparse.Namespace) -> int:
    for study in studies.STUDIES:
        times = ", ".join(f"{profile} {minutes:g}" for profile, minutes in study.minutes.items())
        print(f"{study.name}: {study.title} ({study.notebook.name})")
        print(f"  expected minutes: {times}")
        for name, parameter in parameters.declared(study.notebook).items():
            print(f"  {f'{name} = {parameter.default!r}':<21} {parameter.help}")
    return 0


def _given(args: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in [*args.parameter, *([("profile", args.profile)] if args.profile else [])]:
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice, as {given[name]!r} and {value!r}")
    return given


def _run(args: argparse.Namespace) -> int:
    chosen = [studies.find(name) for name in dict.fromkeys(args.studies)]
    chosen = chosen or sorted(studies.STUDIES, key=lambda study: study.minutes["laptop"])
    given = _given(args)
    for study in chosen:  # the quick checks first, before the slow imports
        parameters.resolve(study.notebook, given)

    from privlab.suite import report, runner

    plan = [(study, *runner.prepare(study, given)) for study in chosen]
    status = 0
    with files.owner_only(any(parameters.are_private(values) for _, values, _ in plan)):
        files.make_output_folder(args.out)
        for study, values, notes in plan:
            _announce(study, values, notes, args.out)
            try:
                runner.execute(study, values, args.out, args.fresh)
            except runner.RunFailed as failure:
                print(printable(f"privlab: {study.name} failed in {failure}"), file=sys.stderr)
                print(f"What it finished is in {args.out / study.name}", file=sys.stderr)
                status = 1
            print(f"Report: {report.write(args.out)}")
    return status


def _announce(
    study: studies.Study, values: dict[str, Any], notes: Sequence[str], out: Path
) -> None:
    profile = values["profile"]
    time = f"about {study.minutes[profile]:g} min" if profile in study.minutes else "never timed"
    print(f"{study.name}: {profile} profile, {time}")
    if Path(values["data"]).expanduser().is_file():
        print(f"{out / study.name} and the cache will hold rows of {values['data']}")
    print("".join(printable(f"  {note}\n") for note in notes), end="", flush=True)


def _sweep(args: argparse.Namespace) -> int:
    points = grid.points(studies.find(args.study), args.over, _given(args))
    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {args.jobs}")

    from privlab.suite.sweep import running

    out = args.out or Path(SWEEPS, args.study)
    with files.owner_only(any(parameters.are_private(point.values) for point in points)):
        return int(bool(running.sweep(points, out, args.fresh, args.jobs, args.ray)))


def _check(args: argparse.Namespace) -> int:
    statuses = []
    for folder in results.study_folders(args.run):
        try:
            problems, summary = regression.check_study(folder, args.against)
            statuses.append(int(bool(problems)))
        except regression.StaleReference as reason:
            problems, summary = [], str(reason)
        for line in [*problems, summary]:
            print(f"{folder.name}: {line}")
    return max(statuses, default=2)  # to have compared nothing is no success


def _report(args: argparse.Namespace) -> int:
    from privlab.suite import report

    files.require_own_page(args.run)
    if args.reference:
        report.copy_reference(args.run)
    print(f"Report: {report.write(args.run)}")
    return 0


def _init(args: argparse.Namespace) -> int:
    written, kept = workspace.copy_out(args.folder)
    for path in kept:
        print(f"Kept {path}, which differs from this release's. Delete it to get a new one.")
    print(f"Copied {len(written)} files. Run `jupyter lab` in {args.folder}.")
    print("A notebook that you run on your own data will hold rows of it.")
    return 0


def _clear_cache(args: argparse.Namespace) -> int:
    freed, busy = folders.clear_cache()
    if (account := folders.cache() / folders.SPENDING).exists():
        print(f"The account of privacy spent stays, with a hash of each row, in {account}")
    print(f"Deleted {freed / 1e6:,.0f} MB of cached stages in {folders.cache()}")
    if busy:
        print(f"{busy} are in use by a run, and stay.")
    print("Runs' folders and executed notebooks still hold the data that they ran on.")
    return 0


def _add_run_options(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--profile", help="smoke, laptop (default) or paper")
    command.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter; `privlab list` shows them",
    )
    command.add_argument("--out", type=Path, metavar="DIR", help=f"default: {out}")
    command.add_argument("--fresh", action="store_true", help="recompute every cached stage")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="privlab", description="Run, check and report privlab's studies.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: Any, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(handler=handler, parser=subparser)
        return subparser

    command("list", _list, "Show the studies, their parameters and their expected times.")
    run = command("run", _run, "Execute notebooks through Papermill and write the report.")
    run.add_argument("studies", nargs="*", metavar="STUDY", help="default: all, quickest first")
    _add_run_options(run, out=LATEST)
    run.set_defaults(out=Path(LATEST))
    sweep = command("sweep", _sweep, "Run one study at every point of a grid, and sum them up.")
    sweep.add_argument("study", metavar="STUDY")
    sweep.add_argument(
        "--over",
        nargs="+",
        action="extend",
        required=True,
        metavar="NAME=V1,V2",
        help="the values that a parameter takes, such as seed=0,1,2",
    )
    _add_run_options(sweep, out=f"{SWEEPS}/STUDY")
    sweep.add_argument("--jobs", type=int, metavar="N", help="default: as many at once as fit")
    sweep.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    check = command("check", _check, "Name each metric or verdict that differs from the reference.")
    check.add_argument("run", type=Path, metavar="DIR")
    check.add_argument(
        "--against", type=Path, metavar="DIR", help="default: the committed reference"
    )
    report = command("report", _report, "Write DIR/index.html from the results in DIR.")
    report.add_argument("run", type=Path, metavar="DIR")
    report.add_argument(
        "--reference", action="store_true", help="first copy the reference runs into DIR"
    )
    init = command("init", _init, "Copy the notebooks, examples and manual into a folder.")
    init.add_argument("folder", type=Path, metavar="DIR")
    command("clear-cache", _clear_cache, "Delete every cached stage, and with it the data in it.")

    if argv and not argv[0].startswith("-") and argv[0] not in commands.choices:
        raise unknown("command", argv[0], commands.choices)
    args, extra = parser.parse_known_args(argv)
    if options := [word for word in extra if word.startswith("-")]:
        raise unknown("option", options[0], re.findall(r"(?<= )--?\w+", args.parser.format_help()))
    if extra and args.handler is not _run:
        args.parser.error(f"unexpected argument {extra[0]!r}")
    if extra:  # studies named after an option
        args.studies += extra
    return args


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects in a code page that has no ε
        sys.stdout.reconfigure(errors="replace")
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        return args.handler(args)
    except InputError as error:
        print(printable(f"privlab: {error}"), file=sys.stderr)
        return 2
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"privlab: {where}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("privlab: interrupted; finished stages are cached", file=sys.stderr)
        return 130
