# The recipes of the golden training runs: a few steps of each stage of every model family.
token:
  name: token
  start_from: default
  architecture: {latent: tokens, tokens: 64, width: 128, heads: 4, patches: 32, patch_points: 32, pointnet_width: 48,
    patch_layers: 1, encoder_layers: 1, decoder_layers: 4, adaptation_stages: 1, denoiser_widths: [48, 48],
    noise_scale: 0.05, sampling_steps: 2}
  augmentation: {mirror: 1, axis_swap: 0.5, free_rotation: 0.5, stretched: 0.5, partial: 0.4, noisy: 0.4, keypoints: 0.5}
  stages:
    - {kind: joint, steps: 3, batch: 4, learning_rate: 0.0002, matrix_learning_rate: 0.0004, weight_decay: 0.02,
      decay: linear, hidden_share: 0.25, transport_weight: 0.1, denoising_weight: 0.05, complete: true}

pooled:
  name: pooled
  architecture: {latent: pooled, width: 8, local_width: 8, feature_width: 4, condition_width: 4, heads: 1, patches: 32,
    patch_points: 16, pointnet_width: 4, patch_layers: 1, adaptation_stages: 1, denoiser_widths: [8, 8],
    diffusion_steps: 2000, betas: [0.0001, 0.01], prediction: velocity, sampler: ddim, sampling_steps: 2, wiener_gains: true}
  augmentation: {mirror: 1, keypoints: 0.5}
  stages:
    - &stage {kind: pretrain, steps: 2, batch: 2, learning_rate: 0.002, matrix_learning_rate: 0.003, weight_decay: 0.01,
      hidden_share: 0.25, loss_points: 24, sampling_steps: 2}
    - {<<: *stage, kind: dual_metric}
    - {<<: *stage, kind: dual_metric, chamfer_between: noises}
    - {<<: *stage, kind: jscc_base}
    - {<<: *stage, kind: jscc_pruned}
    - {<<: *stage, kind: rectify}

surface:
  name: surface
  base: default
  architecture: {tokens: 64, base_width: 128, width: 16, heads: 2, fitter_layers: 1, decoder_layers: 1, point_width: 16,
    sampling_steps: 2}
  augmentation: {mirror: 1, axis_swap: 0.35, free_rotation: 0.1, stretched: 0.5, partial: 0.3, noisy: 0.3, keypoints: 0.2}
  stages:
    - &surface_stage {kind: turns, steps: 2, batch: 2, learning_rate: 0.002, matrix_learning_rate: 0.004, weight_decay: 0.02}
    - {<<: *surface_stage, kind: patches, points: 2048}
    - {<<: *surface_stage, kind: diffusion, points: 2048, thinness_weight: 0.5}

dense:
  name: dense
  architecture: {width: 48, semantic_layers: 1, jscc_layers: 1, decoder_layers: 1, skeleton_width: 16, diffusion_width: 16}
  pieces: 4
  block_sides: [6, 8]
  stages:
    - &dense_stage {kind: skeleton, steps: 3, batch: 160, learning_rate: 0.002, matrix_learning_rate: 0.004, weight_decay: 0.02}
    - {<<: *dense_stage, kind: geometry}
    - {<<: *dense_stage, kind: diffusion, batch: 80}

ascm:
  name: ascm
  start_from: ascm
  architecture: {design: ascm, width: 128, encoder_layers: 1, decoder_layers: 2}
  schedule: &image_schedule {batch: 4, learning_rate: 0.0002, matrix_learning_rate: 0.0004, weight_decay: 0.02}
  steps: 3
  crop: 32
  distorted_share: 0.5
  taught_share: 0.5
  spans: [1, 2]

vae:
  name: vae
  architecture: {design: vae, width: 32, encoder_layers: 1, decoder_layers: 1}
  schedule: *image_schedule
  steps: 2
  crop: 32

gdce:
  name: gdce
  estimator: {width: 4, refinement_steps: 2}
  loss: cgan
  generator_steps: 3
  diffusion_steps: 3
  batch: 4
  learning_rate: 0.02

mlp:
  name: mlp
  estimator: {network: mlp}
  loss: mse
  generator_steps: 3
  batch: 4
