#!/usr/bin/env bash
# Installs the committed plugin into a new environment, and uses it from outside the checkout.
set -euo pipefail
if [[ $# -lt 3 ]]; then
  echo "usage: $0 PYTHON wheel|git NEW_FOLDER [REQUIREMENT...]" >&2
  exit 2
fi
checkout=$(realpath "$(dirname "$0")/../..") python=$1 kind=$2 folder=$3
shift 3
unset PYTHONPATH  # or the checkout could stand in for what is installed
mkdir "$folder"
cd "$folder"
"$python" -m venv venv
source venv/bin/activate

package=git+file://$checkout
if [[ $kind == wheel ]]; then
  pip wheel --quiet --no-deps "$package"
  package=$(echo ./*.whl)
fi
pip install --quiet "$package" "$@"

installed=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
git -C "$checkout" ls-tree -r --name-only HEAD fairseq_mmvnmt | while read -r file; do
  [[ -f $installed/$file ]] || { echo "not installed: $file" >&2; exit 1; }
done

mmvnmt doctor
mmvnmt demo -o demo
cd demo
fairseq-generate data --user-dir fairseq_mmvnmt --task multimodal_translation \
  --path forward/checkpoint_last.pt > by_name.out
mmvnmt evaluate --reference data/test.de by_name.out --report report.html
mmvnmt export --data data --path forward/checkpoint_last.pt -o model
mmvnmt translate --path model -i corpus/test.en --image-features corpus/test.npy -o exported.out
mmvnmt run "$checkout/scripts/reliability/small.toml" --set corpus=corpus -o work
echo "passed: $(python --version), $kind"
