"""The validation figures in what `fairseq-train` prints, in any of its log formats."""

import logging
import math
import re
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.spelling import folded
from fairseq_mmvnmt.text.lines import read_lines

logger = logging.getLogger(__name__)

_NUMBER = r"(-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)"
_PLAIN = re.compile(r"\| ?valid on '(.+?)' subset(?= ?\|)")
_PLAIN_FIGURE = re.compile(rf"(?:^|\| ?)(\w+) {_NUMBER}(?= ?\||$)")
_JSON = re.compile(r'"([^"\s]+)_num_updates": ')


def read_validations(path: Path) -> dict[int, dict[str, float]]:
    """The figures of the first validation subset, by update. A resumed run replaces its past."""
    found: dict[int, dict[str, float]] = {}
    first = None
    damaged = []
    for number, line in enumerate(read_lines(path), 1):
        line = folded(line.rpartition("\r")[2])  # a progress bar draws over itself
        if subset := _PLAIN.search(line):
            pairs = _PLAIN_FIGURE.findall(line)
        elif (subset := _JSON.search(line)) and f'"{subset[1]}_lr"' not in line:
            pairs = re.findall(rf'"{re.escape(subset[1])}_(\w+)": "?{_NUMBER}', line)
        else:
            continue
        first = first or subset[1]
        figures = {name: float(text) for name, text in pairs if math.isfinite(float(text))}
        names = [name for name, _ in pairs]
        if names.count("num_updates") != 1 or len(names) == 1:
            damaged.append(number)
        elif subset[1] == first and "num_updates" in figures:
            update = int(figures["num_updates"])
            while found and next(reversed(found)) >= update:
                found.popitem()
            found[update] = figures
    if not found:
        raise InputError(f"{path} holds no validation results of fairseq-train.")
    if damaged:
        logger.warning(
            f"{path}:{damaged[0]}: this validation is cut off or altered, and is left out"
            + f", like {len(damaged) - 1:,} more" * (len(damaged) > 1)
        )
    return found
