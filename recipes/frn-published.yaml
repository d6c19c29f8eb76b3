# FRN at its published size, for 48 kHz speech. It needs a GPU:
#   lightning-ttt fit --config recipes/frn-published.yaml --data.audio FOLDER
model:
  class_path: lightning_ttt.FRN
  init_args:
    settings: published
    pretraining: {lr: 1.0e-4, beta2: 0.999, clip_norm: 1, plateau_factor: 0.5}
data:
  sample_rate: 48000
  packet_size: [256, 512, 768, 960, 1024, 1536]
  losses:
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.1, stay: 0.1}
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.5, stay: 0.1}
    - class_path: lightning_ttt.GilbertElliott
      init_args: {enter: 0.5, stay: 0.5}
  chunk_seconds: 2.56
  batch_size: 90
trainer:
  max_epochs: 150
  default_root_dir: runs/frn-published
  callbacks:
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {filename: last, save_on_train_epoch_end: true}
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {monitor: val/score_db, filename: best}
