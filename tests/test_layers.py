"""Imports point down the table in the architecture's page."""

import ast
import graphlib
import re

from tests.helpers import ROOT

PACKAGE = ROOT / "fairseq_mmvnmt"


def imports():
    """For each module, the names that it imports, late and for types too."""
    found = {}
    for path in PACKAGE.rglob("*.py"):
        names = found[".".join(path.relative_to(ROOT).with_suffix("").parts)] = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
    return found


IMPORTS = imports()


def importers(prefix):
    return {
        m.partition(".")[2]
        for m, names in IMPORTS.items()
        if any(f"{n}.".startswith(f"{prefix}.") for n in names)
    }


def test_no_import_points_up_the_table():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    depth = {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    assert depth.keys() == {path.stem for path in PACKAGE.glob("[a-z]*") if path.stem != "py"}
    for folder, own in depth.items():
        tops = {module.partition(".")[0] for module in importers(f"fairseq_mmvnmt.{folder}")}
        assert not {top for top in tops if depth.get(top, -1) > own}, folder


def test_there_is_no_circle_of_imports():
    graph = {module: names & IMPORTS.keys() for module, names in IMPORTS.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(IMPORTS)


def test_only_the_table_of_architectures_knows_the_cgru():
    outside = {
        m for m in importers("fairseq_mmvnmt.modules.cgru") if not m.startswith("modules.cgru")
    }
    assert outside == {"portable.architectures", "extending"}


def test_only_the_adapters_import_fairseq():
    adapters = "tasks.", "models.", "criterions.", "optim.", "registration"
    assert {m for m in importers("fairseq") if not m.startswith(adapters)} == {"data.stored_text"}
