# How every recipe begins: it takes MULTI30K FEATURES WORK, and prepares WORK/data.
# $splits are the validation set and each test set. An epoch is about 252 updates.
set -euo pipefail
if [[ $# -lt 3 ]]; then
  echo "usage: [TARGET=de|fr|cs] $0 MULTI30K FEATURES WORK" >&2
  exit 2
fi
here=$(dirname "$0") work=$3 data=$3/data target=${TARGET:-de}
"$here/prepare.sh" "$1" "$2" "$data"

splits=(valid)
for file in "$data"/test*.images; do splits+=("$(basename "$file" .images)"); done
read -ra splits <<< "${SPLITS:-${splits[*]}}"

# score SPLIT FILE...
score() {
  echo "== $1$(grep -q . "$data/$1.images" || echo ", with no images: it was prepared without features")"
  mmvnmt evaluate --reference "$data/$1.$target" --tokenize none "${@:2}"
}

# translate MODEL_FOLDER OUTPUT_FOLDER: writes and scores SPLIT.$target for each split.
translate() {
  for split in "${splits[@]}"; do
    "$here/generate.sh" "$data" "$1" "$split"
    mmvnmt rescore apply --nbest "$1/$split.nbest" -o "$2/$split.$target" --overwrite
    score "$split" "$2/$split.$target"
  done
}
