#!/usr/bin/env bash
# From a Multi30k checkout to a scored translation of test2016. A rerun goes on where it stopped.
set -euo pipefail
if [[ $# -ne 3 ]]; then
  echo "usage: $0 MULTI30K FEATURES WORK" >&2
  exit 2
fi
here=$(dirname "$0") work=$3 data=$3/data

[[ -d $data ]] || "$here/prepare.sh" "$1" "$2" "$data"

# An epoch is 252 updates.
"$here/train.sh" "$data" "$work/cgru" 3528 --arch cgru --warmup-updates 200 --weight-decay 0.2
"$here/train.sh" "$data" "$work/mmvnmt" 504 --arch mmvnmt --lr 5e-4 --weight-decay 0.2 \
  --warm-start "$work/cgru/checkpoint_last.pt"

for split in valid test; do
  "$here/generate.sh" "$data" "$work/mmvnmt" "$split"
  mmvnmt rescore apply --nbest "$work/mmvnmt/$split.nbest" -o "$work/$split.de" --overwrite
  echo "$split BLEU: $(sacrebleu "$data/$split.de" -i "$work/$split.de" -tok none --force -b -w 2)"
done
