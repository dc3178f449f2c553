# The networks that let `default` send and reconstruct dense surfaces. The weights of `default` stay frozen.
name: surface
base: default

architecture:
  tokens: 64              # must equal the base model's
  base_width: 128
  width: 128
  heads: 4
  fitter_layers: 2        # layers of the transformer that corrects the symbols
  decoder_layers: 3       # layers of the transformer that predicts the anchors
  point_width: 64
  sampling_steps: 2

checkpoint_every: 500
augmentation: {mirror: 1, axis_swap: 0.35, free_rotation: 0.1, stretched: 0.5, partial: 0.12, noisy: 0.06, keypoints: 0.2}

stages:
  - {kind: turns, steps: 1500, batch: 32, matrix_learning_rate: 0.008, learning_rate: 0.002, weight_decay: 0.05, decay: linear}
  - {kind: patches, points: 8192, steps: 9000, batch: 16, matrix_learning_rate: 0.004, learning_rate: 0.002, weight_decay: 0.02, decay: linear}
  - {kind: diffusion, points: 16384, thinness_weight: 0.5, steps: 1000, batch: 4, matrix_learning_rate: 0.008, learning_rate: 0.004, weight_decay: 0.01, decay: linear}
