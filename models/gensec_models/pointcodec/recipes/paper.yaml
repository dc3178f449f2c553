# GenSeC-PC with the published sizes, schedule and losses. docs/design/papers.md lists the deviations.
# The comments give each size's symbol in the paper.
name: paper

architecture:
  latent: pooled
  width: 384              # d1
  local_width: 512        # d2
  feature_width: 1024     # d
  condition_width: 128    # L
  heads: 6
  patches: 64             # G
  patch_points: 32        # S
  pointnet_width: 128
  patch_layers: 12
  adaptation_stages: 3
  denoiser_widths: [128, 256, 512, 256, 128]
  diffusion_steps: 2000
  betas: [1e-4, 1e-2]
  prediction: noise
  sampling_steps: 8

augmentation: {keypoints: 1}

stages:
  - {kind: pretrain, epochs: 500, batch: 32, learning_rate: 6e-4, weight_decay: 0.05, warmup_share: 0.02, hidden_share: 0.8}
  - {kind: dual_metric, epochs: 100, batch: 32, learning_rate: 1e-4, weight_decay: 1e-4, chamfer_between: noises}
  - {kind: jscc_base, epochs: 300, batch: 16, learning_rate: 1e-3, weight_decay: 1e-4, warmup_share: 0.0333}
  - {kind: jscc_pruned, epochs: 300, batch: 16, learning_rate: 1e-3, weight_decay: 1e-4, warmup_share: 0.0333}
  # 17,500 batches of 32 equal the paper's 560,000 (feature, noise, sample) triples.
  - {kind: rectify, steps: 17500, batch: 32, learning_rate: 6e-4, weight_decay: 0.05, warmup_share: 0.02, sampling_steps: 50}
