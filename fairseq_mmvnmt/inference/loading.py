"""Whatever `--path` names, as an engine: this plugin's models, or stock fairseq ones."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.own_engine import OwnEngine
from fairseq_mmvnmt.portable.checkpoints import Checkpoint
from fairseq_mmvnmt.portable.loading import Location, joined, read_member


def load_engine(
    locations: Sequence[Location], data: Path | None, device: str | None = None
) -> Engine:
    """Several are an ensemble. A checkpoint needs its `data` folder."""
    members = [read_member(location, data) for location in locations]
    if not (stock := [member for member in members if isinstance(member, Checkpoint)]):
        return OwnEngine(joined(members, locations), device)
    if len(stock) < len(members):
        raise InputError(
            f"{stock[0].path} is a stock fairseq model, so it can share an ensemble only with "
            "others like it. `mmvnmt rescore` can combine the two kinds."
        )
    from fairseq_mmvnmt.inference.stock_engine import StockEngine  # which alone needs fairseq

    return StockEngine(stock, data, device)
