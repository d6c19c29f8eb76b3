# Simulate losses in clean audio, tune on each whole file, and score or save the result:
#   lightning-ttt test --config recipes/tune.yaml --data.audio FOLDER
# Add --model.backbone frn, or --ckpt_path FILE, for other weights.
model:
  class_path: lightning_ttt.ConcealmentModule
  init_args:
    backbone: blendnet
data:
  test_share: 1
ttt:
  class_path: lightning_ttt.TTTCallback
  init_args:
    schedule:
      class_path: lightning_ttt.Folds
    seed: ${data.seed}
    report_dir: ${trainer.default_root_dir}/reports
trainer:
  devices: auto  # every GPU takes a share of the files
  default_root_dir: runs/tune
