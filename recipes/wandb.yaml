# Track a run in Weights & Biases. It goes on top of any other recipe:
#   lightning-ttt test --config recipes/tune.yaml --config recipes/wandb.yaml --data.audio FOLDER
# Add --trainer.logger.offline true to upload nothing, or --ttt.audio_items 0 to send no audio.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: lightning-ttt
      save_dir: ${trainer.default_root_dir}
