"""`--user-dir`: the one way in which code that is not the plugin's gets loaded."""

import importlib
import pkgutil
import sys
from pathlib import Path

from fairseq_mmvnmt.errors import InputError

_PACKAGE = __name__.partition(".")[0]


def import_user_dir(folder: Path) -> None:
    """Imports what fairseq's option of that name does: the package, and its `models`."""
    folder = folder.resolve()
    if folder.name == _PACKAGE:  # as fairseq's commands are given
        return
    if not folder.is_dir():
        raise InputError(f"--user-dir takes a folder with an __init__.py, and {folder} is none.")
    sys.path.append(str(folder.parent))  # last, so that its files hide no library
    package = importlib.import_module(folder.name)
    if folder not in (Path(path).resolve() for path in getattr(package, "__path__", ())):
        raise InputError(f"Python has another module named {folder.name}. Rename {folder}.")
    for module in pkgutil.iter_modules([str(folder / "models")]):
        if not module.name.startswith("_"):
            importlib.import_module(f"{folder.name}.models.{module.name}")
