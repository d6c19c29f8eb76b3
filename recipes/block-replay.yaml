# Causal tuning that replays each block once it has been played. It goes on top of tune.yaml:
#   lightning-ttt test --config recipes/tune.yaml --config recipes/block-replay.yaml --data.audio FOLDER
ttt:
  class_path: lightning_ttt.TTTCallback
  init_args:
    schedule:
      class_path: lightning_ttt.BlockReplay
      init_args:
        block_seconds: 1.0
