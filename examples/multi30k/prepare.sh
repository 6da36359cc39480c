#!/usr/bin/env bash
# A Multi30k checkout and its image features, as a data folder from English into $TARGET (de).
# A rerun adds any test splits that the folder lacks.
set -euo pipefail
if [[ $# -ne 3 ]]; then
  echo "usage: [TARGET=de|fr|cs] $0 MULTI30K FEATURES DATA" >&2
  exit 2
fi
corpus=$1 features=$2 data=$3 target=${TARGET:-de}
[[ -d $corpus/data/task1 ]] && corpus=$corpus/data/task1
prepare() { mmvnmt prepare -s en -t "$target" --tokenized -o "$data" "$@"; }

if [[ ! -f $data/prepared.json ]]; then
  options=()
  for pair in train=train valid=val test=test_2016_flickr; do
    split=${pair%=*} name=${pair#*=}
    options+=("--$split" "$corpus/tok/$name.lc.norm.tok")
    options+=(--images "$split=$corpus/image_splits/$name.txt")
    if [[ -f $features/train-resnet50-avgpool.npy ]]; then
      options+=(--features "$split=$features/$name-resnet50-avgpool.npy" --extractor resnet50)
    fi
  done

  if [[ -f $features/train-resnet50-avgpool.npy ]]; then
    :
  elif [[ -f $features/resnet50.npy ]]; then
    options+=(--features "$features/resnet50.npy" --feature-names "$features/resnet50.txt")
    options+=(--extractor resnet50)
  elif [[ -d $features ]]; then
    [[ -f $data.h5 ]] || mmvnmt features extract "$features" -o "$data.h5"
    options+=(--features "$data.h5")
  else
    options+=(--features "$features")
  fi
  prepare "${options[@]}"
elif [[ ! -f $data/dict.$target.txt ]]; then
  echo "error: $data is for another target language than $target. Choose a new folder." >&2
  exit 1
fi

# How many of a list's images have features in the folder.
stored() {
  python - "$1" "$data/images.h5" <<'PYTHON'
import sys
from pathlib import Path

from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import NO_IMAGE, rows_of_names
from fairseq_mmvnmt.text.lines import read_lines

names = [line.strip() for line in read_lines(Path(sys.argv[1]))]
print((rows_of_names(names, ImageStore(Path(sys.argv[2])).rows) != NO_IMAGE).sum())
PYTHON
}

for file in "$corpus"/tok/test_*.lc.norm.tok."$target"; do
  name=$(basename "$file" ".lc.norm.tok.$target")
  [[ ! -f $file || $name == test_2016_flickr || -f $data/$name.images ]] && continue
  list=$corpus/image_splits/$name.txt official=$features/$name-resnet50-avgpool.npy
  options=(--split "$name=${file%.*}")
  found=0
  if [[ -f $list ]]; then found=$(stored "$list"); fi
  if ((found)); then
    prepare "${options[@]}" --images "$name=$list"
  elif [[ -f $official ]]; then
    prepare "${options[@]}" --features "$name=$official" --extractor resnet50
  else  # its sentences are translated as having no image
    prepare "${options[@]}" --images "$name="<(awk '{ print "" }' "$file")
  fi
done
