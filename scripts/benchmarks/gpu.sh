#!/usr/bin/env bash
# The tests that need a GPU, and then the benchmark on it. Run it in the repository's root.
set -euo pipefail
data=${1:?usage: $0 DATA, a folder from mmvnmt prepare}
python -c 'import torch; torch.cuda.init()'  # or the tests would only skip
python -m pytest -q tests/modules/test_gpu_paths.py tests/modules/test_network.py tests/tasks/test_on_a_gpu.py
python -m scripts.benchmarks "$data" --device cuda --count --threads 1 --rounds 3 --batches 8 \
  --max-tokens 4096 --sentences 512 --batch-size 256 --only training transformer-training batched
