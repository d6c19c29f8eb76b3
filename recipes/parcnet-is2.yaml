# PARCnet as trained for the IS2 2024 challenge. It needs a GPU:
#   lightning-ttt fit --config recipes/parcnet-is2.yaml --data.audio FOLDER
model:
  class_path: lightning_ttt.PARCnet
  init_args:
    settings: is2
    pretraining: {optimizer: radam, lr: 1.0e-4, beta1: 0.5, beta2: 0.9, clip_norm: 2, plateau_factor: 0.1}
data:
  sample_rate: 44100
  packet_size: 512
  chunk_seconds: 0.21  # one training window
  batch_size: 128
trainer:
  max_steps: 250000
  default_root_dir: runs/parcnet-is2
  callbacks:
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {filename: last, save_on_train_epoch_end: true}
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {monitor: val/score_db, filename: best}
