#!/usr/bin/env bash
# A Multi30k checkout and its image features, as a data folder.
set -euo pipefail
if [[ $# -ne 3 ]]; then
  echo "usage: $0 MULTI30K FEATURES DATA" >&2
  exit 2
fi
corpus=$1 features=$2 data=$3
[[ -d $corpus/data/task1 ]] && corpus=$corpus/data/task1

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
mmvnmt prepare -s en -t de --tokenized "${options[@]}" -o "$data"
