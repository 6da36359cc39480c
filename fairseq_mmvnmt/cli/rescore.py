"""`mmvnmt rescore`."""

from typing import Any

from fairseq_mmvnmt.cli.rescoring import apply, fit, merge, oracle, probe, search, table, tune


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("rescore", help="choose translations from n-best lists")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action in (search, fit, tune, apply, probe, oracle, table, merge):
        action.add_parser(actions)
