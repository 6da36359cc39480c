#!/usr/bin/env bash
# The benchmark away from the headline setting, with short rounds and untrained models.
set -euo pipefail
if [[ $# -ne 3 ]]; then
  echo "usage: $0 MULTI30K_DATA OTHER_DATA WORK" >&2
  exit 2
fi
data=$1 other=$2 work=$3
mkdir -p "$work"

prepare() {
  local name=$1
  [[ -d $work/$name ]] || mmvnmt prepare -s en -t de -o "$work/$name" "${@:2}"
}
for split in train valid; do
  for language in en de; do
    paste -d ' ' - - - - - - - < "$data/$split.$language" > "$work/long_$split.$language"
  done
done
prepare long --train "$work/long_train" --valid "$work/long_valid"
prepare large_vocabulary --train "$data/train" --valid "$data/valid" --vocab-size 32000
python -c 'import sys, numpy
numpy.save(sys.argv[1], numpy.random.default_rng(0).random((29000, 4096), "f4").astype("f2"))' \
  "$work/wide.npy"
prepare wide_features --train "$data/train" --features train="$work/wide.npy"

run() {
  printf '\n## %s\n' "$1"
  python -m scripts.benchmarks "${@:2}" --rounds 2 --sentences "${sentences:-32}" --batch-size 32
}
both=(--only training batched --batches 2)
run "another language pair" "$other" "${both[@]}"
sentences=8 run "100-token sentences" "$work/long" "${both[@]}"
run "32k vocabulary" "$work/large_vocabulary" "${both[@]}"
run "embeddings of 256, and a 4096-wide image for every sentence" "$work/wide_features" \
  --only training --batches 2 --embed 256
run "one thread" "$data" "${both[@]}" --threads 1
run "batches of about 8 sentences" "$data" --only training --batches 12 --max-tokens 128
run "batches of 8,000 tokens" "$data" --only training --batches 1 --max-tokens 8000
for beam in 1 5 50; do
  run "beam $beam" "$data" --only batched --beam "$beam"
done
