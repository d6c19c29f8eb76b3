# The test-time tuning paper's table, on your audio:
#   lightning-ttt compare --config recipes/paper-table.yaml --speech FOLDER --music FOLDER
# For other weights, add --models.parcnet.weights FILE.
models:
  frn: {weights: frn, domain: speech}
  parcnet: {weights: parcnet, domain: music}
loss_rate: 0.1
files: 2
speech_metrics: [nmse_db, pesq, stoi, plcmos]  # the last three need the metrics extra
output: runs/paper-table-${loss_rate}
