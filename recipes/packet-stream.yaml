# Causal tuning that steps on each packet once it has been played. It goes on top of tune.yaml:
#   lightning-ttt test --config recipes/tune.yaml --config recipes/packet-stream.yaml --data.audio FOLDER
ttt:
  class_path: lightning_ttt.TTTCallback
  init_args:
    schedule:
      class_path: lightning_ttt.PacketStream
      init_args:
        block_seconds: 1.0
