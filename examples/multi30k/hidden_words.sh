#!/usr/bin/env bash
# After run.sh: does the image matter with whole sources, and with only their first three words?
set -euo pipefail
if [[ $# -lt 1 || $# -gt 2 ]]; then
  echo "usage: $0 WORK [SPLIT]" >&2
  exit 2
fi
here=$(dirname "$0") work=$1 data=$1/data split=${2:-valid} target=${TARGET:-de}

# A split of the training sentences that have an image; for most users, that is all of them.
if [[ ! -f $data/photo.images ]]; then
  python - "$work" "$target" <<'PYTHON'
import sys
from pathlib import Path

import h5py

work = Path(sys.argv[1])
with h5py.File(work / "data/images.h5") as store:
    rows = store["rows.train"][:]
for end in ("en", sys.argv[2], "images"):
    with open(work / f"data/train.{end}", "rb") as lines:
        kept = (line for line, row in zip(lines, rows, strict=True) if row >= 0)
        (work / f"photo.{end}").write_bytes(b"".join(kept))
PYTHON
  mmvnmt prepare -s en -t "$target" --tokenized --split photo="$work/photo" \
    --images photo="$work/photo.images" -o "$data"
fi

"$here/train.sh" "$data" "$work/masked_cgru" 378 --arch cgru --lr 2e-3 --warmup-updates 50 \
  --source-mask first:3 --warm-start "$work/cgru/checkpoint_last.pt"
"$here/train.sh" "$data" "$work/masked_mmvnmt" 250 --arch mmvnmt --lr 2e-3 --warmup-updates 20 \
  --train-subset photo --warm-start "$work/masked_cgru/checkpoint_last.pt"

for model in mmvnmt masked_mmvnmt; do
  mmvnmt probe --data "$data" --path "$work/$model/checkpoint_last.pt" --split "$split"
done
