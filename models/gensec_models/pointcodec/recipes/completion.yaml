# The default model, fine-tuned to reconstruct the whole, clean object from a partial or noisy scan.
name: completion
start_from: default

architecture:
  latent: tokens
  tokens: 64
  width: 128
  heads: 4
  patches: 32
  patch_points: 32
  pointnet_width: 48
  patch_layers: 1
  encoder_layers: 1
  decoder_layers: 4
  adaptation_stages: 1
  denoiser_widths: [48, 48]
  noise_scale: 0.05
  sampling_steps: 2

augmentation: {mirror: 1, axis_swap: 0.25, free_rotation: 0.3, partial: 0.8, noisy: 0.3, keypoints: 0.5}

stages:
  - kind: joint
    complete: true
    steps: 800
    batch: 32
    matrix_learning_rate: 0.004
    learning_rate: 0.002
    weight_decay: 0.02
    decay: linear
    hidden_share: 0.25
    transport_weight: 0.1
    denoising_weight: 0.05
