#!/usr/bin/env bash
# The training options that all recipes share. Further arguments go to fairseq-train, and win.
# A finished model is left alone, and a stopped one resumes.
set -euo pipefail
if [[ $# -lt 3 ]]; then
  echo "usage: $0 DATA MODEL_FOLDER UPDATES [OPTION...]" >&2
  exit 2
fi
data=$1 folder=$2 updates=$3
shift 3
if [[ -s $folder/finished && $(< "$folder/finished") != "$updates" ]]; then
  echo "error: $folder was trained for $(< "$folder/finished") updates. Choose a new folder." >&2
  exit 1
fi
[[ -f $folder/finished ]] && exit
plugin=$(python -c 'import fairseq_mmvnmt; print(fairseq_mmvnmt.__path__[0])')

mkdir -p "$folder"
fairseq-train "$data" --user-dir "$plugin" --task multimodal_translation \
  --criterion elbo --label-smoothing 0.1 --share-all-embeddings --max-tokens 2048 \
  --optimizer fused_adam --adam-betas '(0.9,0.98)' --weight-decay 0.1 --clip-norm 1 \
  --lr 5e-3 --lr-scheduler polynomial_decay --warmup-updates 100 \
  --total-num-update "$updates" --max-update "$updates" --distributed-world-size 1 \
  --save-dir "$folder" --no-epoch-checkpoints --log-format simple "$@" 2>&1 |
  tee -a "$folder/train.log" >&2
echo "$updates" > "$folder/finished"
