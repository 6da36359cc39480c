#!/usr/bin/env bash
# After run.sh with Moses lists: the cross-validated BLEU of several sets of features.
# Each set's weights are left in WORK/NAME.json. MORE_FORWARD may name further forward checkpoints.
set -euo pipefail
if [[ $# -ne 5 ]]; then
  echo "usage: $0 DATA SOURCE_LANG TARGET_LANG WORK VALID_MOSES_LIST" >&2
  exit 2
fi
data=$1 source=$2 target=$3 work=$4
common=(--source "$data/valid.$source" --reference "$data/valid.$target" --top 100 --data "$data")
common+=(--forward "$work/forward/checkpoint_last.pt${MORE_FORWARD:+:$MORE_FORWARD}")
common+=(--backward "$work/backward/checkpoint_last.pt" --mapping "$work/linear.npz" --overwrite)
if [[ -f $data/valid.images ]]; then common+=(--images "$data/valid.images"); fi
nmt=(--nbest "$work/forward/valid.nbest")
# Of Moses's own features, keep its score and its language model.
moses=(--nbest "$5" --without 'list?.[DPTW]*' --without 'list?.Lexical*')

tune() { echo "$1: $(mmvnmt rescore tune "${common[@]}" "${@:2}" -o "$work/$1.json" | tail -n 2 | xargs)"; }
tune all "${nmt[@]}" "${moses[@]}"
tune no_vectors "${nmt[@]}" "${moses[@]}" --without cosine
tune no_backward "${nmt[@]}" "${moses[@]}" --without backward
tune no_consensus "${nmt[@]}" "${moses[@]}" --without '*.consensus'
tune nmt_alone "${nmt[@]}"
tune moses_alone "${moses[@]}"
