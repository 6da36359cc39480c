#!/usr/bin/env bash
# Trains both directions, and rescores the forward model's own lists; and Moses's, if given.
# A rerun goes on where it stopped.
set -euo pipefail
if [[ $# -ne 4 && $# -ne 6 ]]; then
  echo "usage: $0 DATA SOURCE_LANG TARGET_LANG WORK [VALID_MOSES_LIST TEST_MOSES_LIST]" >&2
  exit 2
fi
recipes=$(dirname "$0")/../multi30k data=$1 source=$2 target=$3 work=$4
forward=$work/forward backward=$work/backward

train() { "$recipes/train.sh" "$data" "$1" "$2" --arch cgru --dropout 0.2 -s "$3" -t "$4"; }
if [[ -z ${FORWARD:-} ]]; then
  train "$forward" "${FORWARD_UPDATES:-1764}" "$source" "$target"
elif [[ ! -d $forward ]]; then
  mkdir -p "$forward"
  cp "$FORWARD" "$forward/checkpoint_last.pt"
  touch "$forward/finished"
elif ! cmp -s "$FORWARD" "$forward/checkpoint_last.pt"; then
  echo "error: $work was begun with another forward model. Choose a new folder." >&2
  exit 1
fi
train "$backward" "${BACKWARD_UPDATES:-1512}" "$target" "$source"
models=(--data "$data" --forward "$forward/checkpoint_last.pt")
models+=(--backward "$backward/checkpoint_last.pt")
[[ -f $work/linear.npz ]] || mmvnmt rescore map "${models[@]}" -o "$work/linear.npz"

# The options that name a split's lists, source and images. Its Moses list, if any, comes second.
inputs_of() {
  "$recipes/generate.sh" "$data" "$forward" "$1" -s "$source" -t "$target"
  inputs=(--nbest "$forward/$1.nbest" --source "$data/$1.$source" --top 100)
  if [[ -n $2 ]]; then inputs+=(--nbest "$2"); fi
  if [[ -f $data/$1.images ]]; then inputs+=(--images "$data/$1.images"); fi
}

inputs_of valid "${5:-}"
mmvnmt rescore tune "${inputs[@]}" --reference "$data/valid.$target" "${models[@]}" \
  --mapping "$work/linear.npz" -o "$work/weights.json" --overwrite

inputs_of test "${6:-}"
mmvnmt rescore apply "${inputs[@]}" --weights "$work/weights.json" -o "$work/rescored" --overwrite
mmvnmt rescore apply --nbest "$forward/test.nbest" -o "$work/own_best" --overwrite
sacrebleu "$data/test.$target" -i "$work/own_best" "$work/rescored" -tok "${TOKENIZE:-none}" \
  --force --paired-bs --format text --width 2
