#!/usr/bin/env bash
# The full system: an ensemble's 12-best lists, rescored. Writes WORK/system/SPLIT.de, and with
# Moses's lists for the validation set and test2016, WORK/with_moses/SPLIT.de too.
# A rerun goes on where it stopped.
source "$(dirname "$0")/recipe.sh"

"$here/single.sh" "$1" "$2" "$work"
"$here/run.sh" "$1" "$2" "$work"
"$here/train.sh" "$data" "$work/second" 2520 --arch cgru_tuned --dropout 0.25 --weight-decay 0.2 --seed 2
"$here/train.sh" "$data" "$work/backward" 1512 --arch cgru --dropout 0.2 -s "$target" -t en
ensemble=$work/single/checkpoint_last.pt:$work/mmvnmt/checkpoint_last.pt:$work/second/checkpoint_last.pt
models=(--data "$data" --forward "$ensemble" --backward "$work/backward/checkpoint_last.pt")
mkdir -p "$work/ensemble"

# inputs_of SPLIT [MOSES_LIST]
inputs_of() {
  "$here/generate.sh" "$data" "$work/ensemble" "$1" --path "$ensemble"
  inputs=(--source "$data/$1.en" --images "$data/$1.images" --nbest "$work/ensemble/$1.nbest")
  inputs+=(${2:+--nbest "$2" --top 30})
}

# tune FOLDER [MOSES_LIST [OPTION...]]
tune() {
  [[ -f $1/weights.json ]] && return
  inputs_of valid "${2:-}"
  mmvnmt rescore tune "${inputs[@]}" --reference "$data/valid.$target" "${models[@]}" "${@:3}" \
    -o "$1/weights.json"
}

# apply FOLDER SPLIT [MOSES_LIST]
apply() {
  inputs_of "$2" "${3:-}"
  mmvnmt rescore apply "${inputs[@]}" --weights "$1/weights.json" -o "$1/$2.$target" --overwrite
  score "$2" "$work/single/$2.$target" "$work/ensemble/$2.nbest" "$1/$2.$target"
}

tune "$work/system"
for split in "${splits[@]}"; do apply "$work/system" "$split"; done
if [[ -n ${MOSES_VALID:-} ]]; then
  # Of Moses's own features, keep its score and its language model.
  tune "$work/with_moses" "$MOSES_VALID" --without 'list2.[DPTW]*' --without 'list2.Lexical*'
  [[ -z ${MOSES_TEST:-} ]] || apply "$work/with_moses" test "$MOSES_TEST"
fi
