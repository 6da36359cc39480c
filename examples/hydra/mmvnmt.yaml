# fairseq-hydra-train --config-dir examples/hydra --config-name mmvnmt \
#   common.user_dir=$PWD/fairseq_mmvnmt task.data=$PWD/data checkpoint.save_dir=$PWD/model
#
# Hydra changes the working folder, so give absolute paths.

common:
  user_dir: ???
  log_format: simple
  tensorboard_logdir: null

task:
  _name: multimodal_translation
  data: ???

model:
  _name: mmvnmt
  share_all_embeddings: true
  dropout: 0.2

criterion:
  _name: elbo
  label_smoothing: 0.1

dataset:
  max_tokens: 2048

optimization:
  lr: [5e-3]
  max_update: 2000
  clip_norm: 1

optimizer:
  _name: fused_adam
  adam_betas: (0.9,0.98)
  weight_decay: 0.1

lr_scheduler:
  _name: polynomial_decay
  warmup_updates: 100
  total_num_update: ${optimization.max_update}

checkpoint:
  save_dir: ???
  no_epoch_checkpoints: true
