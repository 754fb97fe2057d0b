"""The `privlab` command. Exit status: 0 done, 1 a run or a check failed, 2 bad input."""

import argparse
import io
import logging
import math
import re
import secrets
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from privlab import folders
from privlab.data.text import printable
from privlab.errors import InputError, require_within, unknown
from privlab.suite import choices, files, parameters, regression, results, studies, workspace
from privlab.suite.sweep import grid

LATEST, SWEEPS = "papermill_runs/latest", "papermill_runs/sweep"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _list(args: argparse.Namespace) -> int:
    for study in [studies.find(args.study)] if args.study else studies.STUDIES:
        times = ", ".join(f"{profile} {minutes:g}" for profile, minutes in study.minutes.items())
        print(printable(f"{study.name}: {study.title} ({study.notebook.name})"))
        print(f"  expected minutes on one core with bf16: {times or 'never timed'}")
        for name, parameter in parameters.declared(study.notebook).items():
            print(printable(f"  {f'{name} = {parameter.default!r}':<21} {parameter.help}"))
        if study.methods:
            print(f"  its methods: {', '.join(study.methods)}")
        if args.study:  # this imports the study, which takes seconds
            values = parameters.for_run(study, {"profile": args.profile} if args.profile else {})
            for name, value in choices.tunable(study, values).items():
                print(f"  {name} = {value!r}")
    return 0


def _given(args: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in [*args.parameter, *([("profile", args.profile)] if args.profile else [])]:
        if name == "set":
            given[name] = f"{given.get(name, '')} {value}"
        elif given.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice, as {given[name]!r} and {value!r}")
    return given


def _run(args: argparse.Namespace) -> int:
    chosen = [studies.find(name) for name in dict.fromkeys(args.studies)]
    chosen = chosen or sorted(studies.STUDIES, key=lambda study: study.minutes["laptop"])
    if len({study.folder.casefold() for study in chosen}) < len(chosen):
        raise InputError("two of these have one name, and would share a folder; run them apart")
    given = _given(args)
    for study in chosen:  # the quick checks first, before the slow imports
        parameters.resolve(study.notebook, given)

    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {args.jobs}")

    from privlab.suite import report, runner, scheduling

    plan = [(study, *runner.prepare(study, given)) for study in chosen]
    status = 0
    with files.owner_only(any(parameters.are_private(values) for _, values, _ in plan)):
        files.make_output_folder(args.out)
        announce = partial(_announce, out=args.out)
        for study, failure in scheduling.run(plan, args.out, args.fresh, args.jobs, announce):
            if failure:
                print(printable(f"privlab: {study.folder} failed in {failure}"), file=sys.stderr)
                print(f"What it finished is in {args.out / study.folder}", file=sys.stderr)
                status = 1
            print(f"Report: {report.write(args.out)}")
    return status


def _announce(
    study: studies.Study, values: dict[str, Any], notes: Sequence[str], out: Path
) -> None:
    profile = values["profile"]
    time = "never timed"
    if profile in study.minutes:
        time = f"about {study.minutes[profile]:g} min with bf16"
    if profile in study.minutes and values["data"] != "builtin":
        time += " on the built-in data, and it may take far longer on this"
    print(f"{study.folder}: {profile} profile, {time}")
    if Path(values["data"]).expanduser().is_file():
        print(f"{out / study.folder} and the cache will hold rows of {values['data']}")
    print("".join(printable(f"  {note}\n") for note in notes), end="", flush=True)


def _sweep(args: argparse.Namespace) -> int:
    points = grid.points(study := studies.find(args.study), args.over, _given(args))
    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {args.jobs}")

    from privlab.suite.sweep import running

    out = args.out or Path(SWEEPS, study.folder)
    with files.owner_only(any(parameters.are_private(point.values) for point in points)):
        return int(bool(running.sweep(points, out, args.fresh, args.jobs, args.ray)))


def _check(args: argparse.Namespace) -> int:
    statuses = []
    for folder in results.study_folders(args.run):
        try:
            problems, movements, summary = regression.check_study(folder, args.against)
            statuses.append(int(bool(problems)))
        except regression.StaleReference as reason:
            problems, movements, summary = [], [], str(reason)
        for line in [*(f"(not a failure) {it}" for it in movements), *problems, summary]:
            print(printable(f"{folder.name}: {line}"))
    return max(statuses, default=2)  # to have compared nothing is no success


def _report(args: argparse.Namespace) -> int:
    from privlab.suite import report

    files.require_own_page(args.run)
    if args.reference:
        from privlab.suite import site

        print(f"The course: {site.build(args.run)}")
    else:
        print(f"Report: {report.write(args.run)}")
    return 0


def _reading(args: argparse.Namespace, side: str = "", sides: Sequence[str] = ()) -> Any:
    """Where there are several files, `side.sheet` is the sheet of one of them alone."""
    from privlab.tables import Reading

    known = [*Reading._fields, *(f"{it}.{name}" for it in sides for name in Reading._fields)]
    for name, _ in args.parameter:
        if name not in known:
            raise unknown("parameter", name, known)
    named = {"columns": '"text={}"'.format(args.column.replace('"', '""'))} if args.column else {}
    own = {name.split(".")[1]: it for name, it in args.parameter if name.startswith(f"{side}.")}
    return Reading.of(named | dict(args.parameter) | own)


def _audit(args: argparse.Namespace) -> int:
    sides = "members", "non_members"
    how = [_reading(args, side, sides) for side in sides]

    from privlab.suite.commands import audit

    skipped = ("handler", "parser", "parameter", "column", "out")
    with files.owner_only():
        given = {name: value for name, value in vars(args).items() if name not in skipped}
        print(f"Report, which quotes your texts: {audit.run(given, how, args.out)}")
    return 0


def _anonymize(args: argparse.Namespace) -> int:
    how = _reading(args)

    from privlab.suite.commands import anonymize

    anonymize.run(args.file, how, args.model, args.out, args.keep_flagged, args.device)
    return 0


def _init(args: argparse.Namespace) -> int:
    written, kept = workspace.copy_out(args.folder, args.student)
    for path in kept:
        print(f"Kept {path}, which differs from this release's. Delete it to get a new one.")
    print(f"Copied {len(written)} files. Run `jupyter lab` in {args.folder}.")
    print("A notebook that you run on your own data will hold rows of it.")
    return 0


def _mark(args: argparse.Namespace) -> int:
    from privlab.suite import marking

    seed = secrets.randbelow(10**6) if args.seed is None else args.seed
    require_within("--seed", seed, 0, math.inf)
    require_within("--timeout", args.timeout, 1, 3600)
    marks = marking.mark(args.folder, args.out, seed, args.timeout)
    unmarked = marks[marks["comments"].str.startswith("not marked")]
    for row in unmarked.itertuples():
        print(printable(f"{row.submission}: {row.comments}"))
    print(f"Marked {len(marks) - len(unmarked)} notebooks, with --seed {seed}: {args.out}")
    return 0


def _pack(args: argparse.Namespace) -> int:
    from privlab.suite import packs

    print(*(f"Packed {line}." for line in packs.pack(args.run, args.out)), sep="\n")
    print(f"{args.out} is {args.out.stat().st_size / 1e6:,.0f} MB. `privlab unpack` installs it.")
    return 0


def _unpack(args: argparse.Namespace) -> int:
    from privlab.suite import packs

    print(*(printable(f"Installed {line}.") for line in packs.unpack(args.file)), sep="\n")
    print("In a notebook, choose Run → Restart Kernel and Run All Cells.")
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


def _add_parameters(command: argparse.ArgumentParser, summary: str) -> None:
    command.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help=summary,
    )


def _add_file_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--column", metavar="NAME", help="of the texts; default: text")
    _add_parameters(command, "how a file is read: columns, sheet or encoding")
    command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")


def _add_audit_options(add: Callable[..., object]) -> None:
    add("model", metavar="MODEL", help="a causal language model or peft adapter: Hub id or folder")
    add("--members", required=True, metavar="FILE", help="texts that it was trained on")
    add("--non-members", required=True, metavar="FILE", help="texts like those, which it never saw")
    add("--out", required=True, type=Path, metavar="DIR")
    add("--reference", default="", metavar="MODEL", help="one that saw neither, such as its base")
    add("--patch", default="", metavar="FILE", help="a saved patch, to apply first")
    add("--base", default="", metavar="MODEL", help="of an adapter; default: the one that it names")
    add("--neighbours", type=int, default=1, metavar="N", help="of each text; default: 1")
    add("--samples", type=int, default=256, metavar="N", help="for PII recall; default: 256")
    add("--seed", type=int, default=0)


def _add_run_options(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--profile", help="smoke, laptop (default) or paper")
    _add_parameters(command, "set a parameter or a hyperparameter; `privlab list STUDY` shows them")
    command.add_argument("--out", type=Path, metavar="DIR", help=f"default: {out}")
    command.add_argument("--fresh", action="store_true", help="recompute every cached stage")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="privlab", description="Run, check and report privlab's studies.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: Any, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(handler=handler, parser=subparser)
        return subparser

    listing = command("list", _list, "Show the studies, their parameters and their expected times.")
    listing.add_argument("study", nargs="?", metavar="STUDY", help="also its hyperparameters")
    listing.add_argument("--profile", help="whose hyperparameters to show; default: laptop")
    run = command("run", _run, "Execute notebooks through Papermill and write the report.")
    run.add_argument(
        "studies", nargs="*", metavar="STUDY", help="a name or a notebook; default: all"
    )
    _add_run_options(run, out=LATEST)
    run.add_argument("--jobs", type=int, help="studies at once; default: as many as fit")
    run.set_defaults(out=Path(LATEST))
    sweep = command("sweep", _sweep, "Run one study at every point of a grid, and sum them up.")
    sweep.add_argument("study", metavar="STUDY", help="a name or a notebook")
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
        "--reference", action="store_true", help="build the course as a site in DIR instead"
    )
    audit = command("audit", _audit, "Find out whether a model leaks its training text.")
    _add_audit_options(audit.add_argument)
    _add_file_options(audit)
    anonymize = command("anonymize", _anonymize, "Rewrite a file's texts with a saved anonymizer.")
    anonymize.add_argument("file", type=Path, metavar="FILE", help="a table, or a .txt file")
    anonymize.add_argument("--model", required=True, metavar="FOLDER")
    anonymize.add_argument("--out", required=True, type=Path, metavar="FILE")
    anonymize.add_argument("--keep-flagged", action="store_true", help="keep unsafe rows, marked")
    _add_file_options(anonymize)
    init = command("init", _init, "Copy the notebooks, examples and manual into a folder.")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--student", action="store_true", help="leave out the solutions")
    mark = command(
        "mark", _mark, "Mark the exercises in a folder of notebooks. It runs their code."
    )
    mark.add_argument("folder", type=Path, metavar="DIR")
    mark.add_argument("--out", required=True, type=Path, metavar="FILE", help="such as marks.csv")
    mark.add_argument("--seed", type=int, help="of the inputs; default: a new one each time")
    mark.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for an exercise"
    )
    pack = command("pack", _pack, "Put a finished run's stages in one file, for students.")
    pack.add_argument("run", type=Path, metavar="DIR")
    pack.add_argument("--out", required=True, type=Path, metavar="FILE")
    unpack = command("unpack", _unpack, "Install a pack's stages in this machine's cache.")
    unpack.add_argument("file", type=Path, metavar="FILE")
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
    except BrokenPipeError:  # as when the output goes to `head`
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"privlab: {where}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        logging.disable()  # asyncio would report the tasks that were cut off
        print("privlab: interrupted; finished stages are cached", file=sys.stderr)
        return 130
