# The paper's design and training stages, small enough to train on a CPU.
name: pooled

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
  wiener_gains: true

checkpoint_every: 2000
augmentation: {mirror: 1, keypoints: 0.5}

stages:
  - kind: pretrain
    steps: 12000
    batch: 32
    learning_rate: 2e-3
    matrix_learning_rate: 6e-3
    weight_decay: 0.01
    hidden_share: 0.25
    loss_points: 24
  - kind: dual_metric
    steps: 4000
    batch: 16
    learning_rate: 1e-3
    matrix_learning_rate: 3e-3
    weight_decay: 1e-4
    loss_points: 16
    sampling_steps: 6
  - &jscc
    kind: jscc_base
    steps: 3000
    batch: 16
    learning_rate: 1e-3
    matrix_learning_rate: 2.5e-3
    weight_decay: 1e-4
    sampling_steps: 6
    loss_points: 512
  - {<<: *jscc, kind: jscc_pruned, steps: 6000}
  - kind: rectify
    steps: 1800
    batch: 32
    learning_rate: 5e-4
    matrix_learning_rate: 1e-3
    weight_decay: 0.01
    loss_points: 32
    sampling_steps: 6
