architecture:
  adaptation_stages: 1
  betas:
  - 0.0001
  - 0.01
  condition_width: 4
  denoiser_widths:
  - 32
  - 32
  diffusion_steps: 2000
  feature_width: 4
  heads: 1
  latent: pooled
  local_width: 8
  patch_layers: 1
  patch_points: 16
  patches: 32
  pointnet_width: 4
  prediction: velocity
  sampler: ddim
  sampling_steps: 2
  width: 8
  wiener_gains: true
augmentation:
  keypoints: 0.5
  mirror: 1
checkpoint_every: 2
name: pooled
stages:
- batch: 2
  hidden_share: 0.25
  kind: pretrain
  learning_rate: 0.002
  loss_points: 24
  matrix_learning_rate: 0.003
  sampling_steps: 2
  steps: 4
  weight_decay: 0.01
- batch: 2
  hidden_share: 0.25
  kind: jscc_pruned
  learning_rate: 0.002
  loss_points: 24
  matrix_learning_rate: 0.003
  sampling_steps: 2
  steps: 2
  weight_decay: 0.01
