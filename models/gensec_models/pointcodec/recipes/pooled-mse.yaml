# `pooled-short` without dual-metric tuning: its second stage has the same length, but only the diffusion loss.
name: pooled-mse

architecture:
  latent: pooled
  width: 64
  local_width: 96
  feature_width: 192
  condition_width: 32
  heads: 4
  patches: 32
  patch_points: 16
  pointnet_width: 12
  patch_layers: 2
  adaptation_stages: 2
  denoiser_widths: [48, 96, 48]
  diffusion_steps: 2000
  betas: [1e-4, 1e-2]
  prediction: velocity
  sampler: ddim           # the rectified denoiser is worse at this step count
  sampling_steps: 6

checkpoint_every: 1000
augmentation: {mirror: 1, keypoints: 0.5}

stages:
  - kind: pretrain
    steps: 4000
    batch: 32
    learning_rate: 2e-3
    matrix_learning_rate: 6e-3
    weight_decay: 0.01
    hidden_share: 0.25
    loss_points: 24
  - kind: pretrain
    steps: 1200
    batch: 16
    learning_rate: 1e-3
    matrix_learning_rate: 3e-3
    weight_decay: 1e-4
    loss_points: 16
  - &jscc
    kind: jscc_base
    steps: 1200
    batch: 16
    learning_rate: 1e-3
    matrix_learning_rate: 5e-3
    weight_decay: 1e-4
    sampling_steps: 6
    loss_points: 512
  - {<<: *jscc, kind: jscc_pruned, steps: 1800}
  - kind: rectify
    steps: 600
    batch: 32
    learning_rate: 5e-4
    matrix_learning_rate: 1e-3
    weight_decay: 0.01
    loss_points: 32
    sampling_steps: 6
