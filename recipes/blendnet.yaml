# The shipped BlendNet, for speech and music:
#   lightning-ttt fit --config recipes/blendnet.yaml --data.audio "[SPEECH, MUSIC]"
# Add recorded noise with --data.noise "[pink, FOLDER]".
seed_everything: 0
model:
  class_path: lightning_ttt.BlendNet
data:
  # The network is the same at every rate, and the low ones are cheaper.
  sample_rate: [8000, 16000, 16000, 16000, 16000, 16000, 16000, 16000, 16000, 48000, 48000]
  packet_ms: [20, 20, 20, 20, 20, 20, 20, 20, 11.6, 11.6, 11.6, 10, 10, 5, 40]
  losses:
    - {class_path: lightning_ttt.Bernoulli, init_args: {rate: 0.05}}
    - &tenth {class_path: lightning_ttt.Bernoulli, init_args: {rate: 0.1}}
    - *tenth
    - *tenth
    - *tenth
    - *tenth
    - &pairs {class_path: lightning_ttt.GilbertElliott, init_args: {enter: 0.1, stay: 0.5}}
    - *pairs
    - *pairs
    - {class_path: lightning_ttt.GilbertElliott, init_args: {enter: 0.15, stay: 0.6}}  # 27%
    - {class_path: lightning_ttt.GilbertElliott, init_args: {enter: 0.9, stay: 0.77}}  # 80%
    - {class_path: lightning_ttt.GilbertElliott, init_args: {enter: 0.012, stay: 0.94}}  # up to 1 s
  noise: [pink]
  noise_share: 0.2
  snr_db: [5, 35]
  speeds: [0.8, 0.9, 1.0, 1.0, 1.1, 1.25]
  augmentation: {reverb_share: 0.15, telephone_share: 0.08}
  val_share: 0.06
  test_share: 0
  chunk_seconds: 6
  batch_size: 1
trainer:
  max_steps: 14000
  limit_val_batches: 0
  precision: bf16-mixed  # use 32-true on a processor without bfloat16
  default_root_dir: runs/blendnet
  callbacks:
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {filename: last, every_n_train_steps: 250}
