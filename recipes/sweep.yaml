# A W&B sweep over the tuning settings. Put your folder in data.audio, and then:
#   wandb sweep recipes/sweep.yaml && wandb agent SWEEP_ID
method: bayes
metric: {name: test/score_db, goal: minimize}
parameters:
  data.audio: {value: my/audio}
  ttt.schedule.lr: {distribution: log_uniform_values, min: 1.0e-4, max: 3.0e-3}
  ttt.schedule.epochs: {values: [0.5, 1, 2]}
  ttt.schedule.optimizer: {values: [adam, radam]}
  ttt.audio_items: {value: 0}
command:
  - lightning-ttt
  - test
  - --config=recipes/tune.yaml
  - --config=recipes/wandb.yaml
  - ${args}
