# The shipped PARCnet, for music:
#   lightning-ttt fit --config recipes/parcnet-compact.yaml --data.audio FOLDER
model:
  class_path: lightning_ttt.PARCnet
  init_args:
    settings: compact
    pretraining:
      lr: 2.0e-3
      weight_decay: 0.05
data:
  sample_rate: 44100
  packet_size: 512
  val_share: 0.12
  test_share: 0
  chunk_seconds: 0.21  # one training window
  speeds: [0.6, 0.8, 0.9, 1.0, 1.1, 1.2, 1.5, 2.0]
  batch_size: 32
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 4
  precision: bf16-mixed  # use 32-true on a processor without bfloat16
  default_root_dir: runs/parcnet-compact
  callbacks:
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {filename: last, save_on_train_epoch_end: true}
