# Simulate losses in clean audio, tune on each file, and score or save the result:
#   lightning-ttt test --config recipes/tune.yaml --data.audio FOLDER
# Add --model.backbone frn, or --ckpt_path FILE, for other weights.
model:
  class_path: lightning_ttt.ConcealmentModule
  init_args:
    backbone: parcnet
data:
  test_share: 1
trainer:
  devices: 1
  default_root_dir: runs/tune
  callbacks:
    - class_path: lightning_ttt.TTTCallback
      init_args:
        schedule:
          class_path: lightning_ttt.Folds  # or lightning_ttt.BlockReplay, lightning_ttt.PacketStream
