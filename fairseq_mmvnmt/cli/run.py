"""`mmvnmt run`."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_device, positive
from fairseq_mmvnmt.cli.output import print_lines
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import write_lines

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="from an experiment file to a paper's tables",
        description="Run the stages that are missing, or whose inputs or options have changed, "
        "and print the tables. Run it again to go on after a stop.",
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="EXPERIMENT.toml", help="a later file's settings win"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="WORK")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable, or any setting, such as system.nmt.train.updates=100",
    )
    parser.add_argument(
        "--table", action="append", default=[], metavar="NAME", help="run only what this one needs"
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list what would run")
    parser.add_argument(
        "-j", "--jobs", type=positive, help="at once (default: from the GPUs, or else the cores)"
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.experiments import slots
    from fairseq_mmvnmt.experiments.running import Runner, dry_run, sole_run
    from fairseq_mmvnmt.experiments.settings import read_settings
    from fairseq_mmvnmt.experiments.stage import Plan
    from fairseq_mmvnmt.experiments.tables import plan_experiment

    plan = Plan(args.output.resolve())
    tables = plan_experiment(read_settings(args.files, args.set), plan, args.table)
    if args.dry_run:
        print_lines(dry_run(plan))
        return

    def make_slots() -> list[slots.Slot]:
        gpus = [] if args.cpu else slots.usable_gpus()
        return slots.slots(args.jobs, slots.width(plan), slots.usable_cores(), gpus)

    with sole_run(plan.work) as lock:
        Runner(plan, make_slots, lock).run()
        for table in tables:
            _publish(table.results(), args.output, table.name)


def _publish(results: dict[str, Any], work: Path, name: str) -> None:
    from fairseq_mmvnmt.experiments.formats import FORMATS
    from fairseq_mmvnmt.experiments.layout import lay_out

    page = lay_out(results)
    files = {ending: list(write(page)) for ending, write in FORMATS.items()}
    files["json"] = [json.dumps(results, indent=2, ensure_ascii=False)]
    for ending, lines in files.items():
        with new_file(work / f"tables/{name}.{ending}", overwrite=True) as partial:
            write_lines(partial, lines)
    print_lines([*files["txt"], ""])
    logger.info(f"wrote {work / 'tables' / name}.{{{','.join(files)}}}")
    for split in results["splits"].values():
        logger.info(f"report: {work / split['report']}")
