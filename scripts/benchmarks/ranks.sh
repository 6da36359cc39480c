#!/usr/bin/env bash
# Two cores as the two threads of one process, and as two ranks that each take half of a batch.
set -euo pipefail
data=${1:?usage: $0 DATA, a folder from mmvnmt prepare}
train() {
  fairseq-train "$data" --user-dir fairseq_mmvnmt --task multimodal_translation --criterion elbo \
    --arch cgru_tuned --share-all-embeddings --optimizer fused_adam --lr 1e-3 --clip-norm 1 --cpu \
    --max-update 80 --no-save --disable-validation --log-format json --log-interval 40 "$@" 2>&1
}
rate() { grep train_inner | tail -1 | grep -o '"wps": "[0-9.]*' | cut -d'"' -f4; }
rank() {
  OMP_NUM_THREADS=1 train --max-tokens 1024 --distributed-world-size 2 --distributed-rank "$1" \
    --distributed-no-spawn --distributed-init-method "file://$meeting/ranks" \
    --distributed-backend gloo --ddp-backend legacy_ddp
}
meeting=$(mktemp -d)
trap 'rm -r "$meeting"' EXIT
echo "two threads: $(OMP_NUM_THREADS=2 train --max-tokens 2048 --distributed-world-size 1 | rate) tokens a second"
rank 1 > /dev/null &
echo "two ranks: $(rank 0 | rate) tokens a second"
wait
