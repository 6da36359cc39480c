#!/usr/bin/env bash
# Writes MODEL_FOLDER/SPLIT.nbest, a 12-best list. Further arguments go to fairseq-generate.
set -euo pipefail
if [[ $# -lt 3 ]]; then
  echo "usage: $0 DATA MODEL_FOLDER SPLIT [OPTION...]" >&2
  exit 2
fi
data=$1 folder=$2 split=$3
shift 3
[[ $folder/$split.nbest -nt $folder/checkpoint_last.pt ]] && exit
plugin=$(python -c 'import fairseq_mmvnmt; print(fairseq_mmvnmt.__path__[0])')

fairseq-generate "$data" --user-dir "$plugin" --task multimodal_translation \
  --path "$folder/checkpoint_last.pt" --gen-subset "$split" --beam 12 --nbest 12 \
  --post-process sentencepiece "$@" > "$folder/$split.partial"
mv "$folder/$split.partial" "$folder/$split.nbest"
