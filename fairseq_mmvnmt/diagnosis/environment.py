"""Whether this Python can run the plugin."""

import functools
import importlib
import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import fairseq_mmvnmt
from fairseq_mmvnmt.diagnosis.findings import Finding, check
from fairseq_mmvnmt.errors import InputError

_LIBRARIES = (
    "fastchrf filelock h5py huggingface_hub jinja2 numpy sacrebleu sacremoses safetensors scipy "
    "sentencepiece subword_nmt tqdm"
) + (" tomli" if sys.version_info < (3, 11) else "")
_FOR_IMAGES = "PIL hdf5plugin timm"
_FAIRSEQ = "fairseq-fixed" if sys.version_info >= (3, 11) else "fairseq"
_REINSTALL = "In the plugin's checkout, run: pip install"


def examine_environment() -> Iterator[Finding]:
    yield Finding("ok", "python", f"{platform.python_version()}, {sys.executable}")
    yield check("torch", _torch, "Run: pip install 'torch>=2.7'")
    yield check("libraries", functools.partial(_imports, _LIBRARIES), f"{_REINSTALL} .")
    fairseq = check(
        "fairseq", _fairseq, f"Run: pip uninstall fairseq fairseq-fixed; pip install {_FAIRSEQ}"
    )
    yield fairseq
    if fairseq.verdict == "ok":
        yield check("plugin", _plugin, "")
        yield check("commands", _commands, "Activate this environment.", optional=True)
    for_images = functools.partial(_imports, _FOR_IMAGES)
    yield check("photographs", for_images, f"{_REINSTALL} '.[images]'", optional=True)
    yield check("pretrained", _pretrained, f"{_REINSTALL} '.[pretrained]'", optional=True)
    yield check("serve", _gradio, f"{_REINSTALL} '.[serve]'", optional=True)


def _imports(names: str) -> str:
    for name in names.split():
        importlib.import_module(name)
    return ", ".join(names.split())


def _gradio() -> str:
    """It is not imported, which takes seconds."""
    return f"gradio {metadata.version('gradio')}"


def _pretrained() -> str:
    return ", ".join(
        f"{n} {metadata.version(n)}" for n in ("transformers", "sentence-transformers")
    )


def _torch() -> str:
    import torch

    if torch.__version__ < "2.7":  # torch's version compares as numbers
        raise InputError(f"torch {torch.__version__} is too old.")
    if torch.cuda.is_available():
        return f"{torch.__version__}, on {torch.cuda.get_device_name()}"
    return f"{torch.__version__}, on the CPU with {torch.get_num_threads()} threads"


def _fairseq() -> str:
    installed = {(found.name or "").replace("_", "-") for found in metadata.distributions()}
    if {"fairseq", "fairseq-fixed"} <= installed:
        raise InputError("Both fairseq and fairseq-fixed are installed, over each other's files.")
    importlib.import_module("fairseq.data.data_utils_fast")  # compiled against NumPy
    return importlib.import_module("fairseq").__version__


def _plugin() -> str:
    from fairseq_mmvnmt.portable.checkpoints import require_safe_loading
    from fairseq_mmvnmt.registration import register

    register()
    require_safe_loading()
    package = Path(fairseq_mmvnmt.__path__[0]).resolve()
    beside_fairseq = Path(sys.modules["fairseq"].__path__[0]).resolve().parent == package.parent
    user_dir = package.name if beside_fairseq else package
    return f"{fairseq_mmvnmt.__version__}; give fairseq --user-dir {user_dir}"


def _commands() -> str:
    ours, found = sysconfig.get_path("scripts"), shutil.which("fairseq-train")
    if found is None:
        raise InputError("fairseq-train is not on the PATH.")
    if not os.path.samefile(Path(found).parent, ours):
        raise InputError(f"The PATH's fairseq-train is {found}, not the one in {ours}.")
    return found
