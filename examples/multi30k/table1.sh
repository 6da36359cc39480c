#!/usr/bin/env bash
# Table 1 of Toyama et al., with three more rows. A rerun goes on where it stopped.
source "$(dirname "$0")/recipe.sh"
read -ra seeds <<< "${SEEDS:-1 2 3}"
read -ra tests <<< "${SPLITS:-${splits[*]:1}}"
first=${NMT_UPDATES:-1260} further=${FURTHER_UPDATES:-200}

# row NAME UPDATES OPTION...
row() {
  "$here/train.sh" "$data" "$work/table1/$1.$seed" "$2" --seed "$seed" --label-smoothing 0 \
    --dropout 0.2 --eval-bleu --eval-bleu-args '{"beam": 1, "max_len_a": 2, "max_len_b": 10}' \
    ${METEOR:+--eval-meteor "$METEOR"} "${@:3}"
  for split in "${tests[@]}"; do "$here/generate.sh" "$data" "$work/table1/$1.$seed" "$split"; done
}

for seed in "${seeds[@]}"; do
  row nmt "$first" --arch cgru
  on=("$further" --warm-start "$work/table1/nmt.$seed/checkpoint_last.pt" --lr 1e-3)
  on+=(--warmup-updates $((further / 10)) --validate-interval-updates $((further / 4)))
  paper=(--posterior independent) image=(--image-dropout 0 --image-norm none)

  row vnmt "${on[@]}" --arch vnmt "${paper[@]}"
  row noise "${on[@]}" --arch mmvnmt "${paper[@]}" "${image[@]}" --image-mode noise
  row proposed "${on[@]}" --arch mmvnmt "${paper[@]}" "${image[@]}"
  row defaults "${on[@]}" --arch mmvnmt
  row further "${on[@]}" --arch cgru
  row position "${on[@]}" --arch cgru_image
done
for split in "${tests[@]}"; do
  python "$here/table1.py" "$work" "$split" "$target" "${seeds[@]}" ${METEOR:+--meteor "$METEOR"}
done
