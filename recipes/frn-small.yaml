# The shipped FRN, for speech:
#   lightning-ttt fit --config recipes/frn-small.yaml --data.audio FOLDER
model:
  class_path: lightning_ttt.FRN
  init_args:
    settings: small
    pretraining:
      lr: 2.0e-3
      weight_decay: 0.05
data:
  sample_rate: 16000
  packet_size: [160, 256, 320, 320, 320, 320, 320, 320, 480]
  # More loss than a call has, because only the gaps teach the network anything.
  losses:
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.25, stay: 0.1}
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.25, stay: 0.2}
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.2, stay: 0.55}
  val_share: 0.03
  test_share: 0
  chunk_seconds: 0.64
  speeds: [0.85, 0.9, 0.95, 1.0, 1.0, 1.05, 1.1, 1.15]
  batch_size: 24
trainer:
  max_epochs: 120
  check_val_every_n_epoch: 5
  precision: bf16-mixed  # use 32-true on a processor without bfloat16
  default_root_dir: runs/frn-small
  callbacks:
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {filename: last, save_on_train_epoch_end: true}
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {monitor: val/score_db, filename: best}
