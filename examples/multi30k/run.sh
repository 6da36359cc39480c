#!/usr/bin/env bash
# The quick recipe: from a Multi30k checkout to scored translations. A rerun goes on where it stopped.
source "$(dirname "$0")/recipe.sh"

"$here/train.sh" "$data" "$work/cgru" 3528 --arch cgru --warmup-updates 200 --weight-decay 0.2
"$here/train.sh" "$data" "$work/mmvnmt" 504 --arch mmvnmt --lr 5e-4 --weight-decay 0.2 \
  --warm-start "$work/cgru/checkpoint_last.pt"
translate "$work/mmvnmt" "$work"
