#!/usr/bin/env bash
# The best single model. Writes WORK/single/SPLIT.de. A rerun goes on where it stopped.
source "$(dirname "$0")/recipe.sh"

"$here/train.sh" "$data" "$work/tuned" "${UPDATES:-7560}" --arch cgru_tuned --warmup-updates 200 \
  --weight-decay 0.2
"$here/train.sh" "$data" "$work/single" 126 --arch mmvnmt_tuned --lr 3e-5 --warmup-updates 25 \
  --weight-decay 0.2 --warm-start "$work/tuned/checkpoint_last.pt"
translate "$work/single" "$work/single"
