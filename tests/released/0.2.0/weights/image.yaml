architecture:
  decoder_layers: 1
  design: ascm
  encoder_layers: 1
  width: 32
checkpoint_every: 500
crop: 32
distillation_weight: 0.05
name: tiny
schedule:
  batch: 4
  decay: linear
  learning_rate: 0.0015
  matrix_learning_rate: 0.004
  warmup_share: 0.035
  weight_decay: 0.02
steps: 20
