# The noise paper's table, on your speech. It needs the metrics extra.
#   lightning-ttt compare-noise --config recipes/noise-table.yaml --speech FOLDER
# The paper has a listening test. Here PESQ, STOI and the noise estimate's log error stand in for it.
noises:  # synthetic, unless you give a recording's path, as in --noises.vehicle car.wav
  white: white
  babble: babble
  vehicle: vehicle
snrs_db: [5, 10, 15]
sample_rate: 8000
mode: causal
paper: false  # true for the equations as written
