# The token design: 64 tokens that remain separate up to the channel code. It is not GenSeC-PC's model.
name: default

architecture:
  latent: tokens
  tokens: 64              # point groups of equal size
  width: 128
  heads: 4
  patches: 32             # patch centers, from farthest-point sampling
  patch_points: 32        # nearest neighbors of each center
  pointnet_width: 48
  patch_layers: 1         # transformer layers over the patches
  encoder_layers: 1       # transformer layers over the tokens, before the channel
  decoder_layers: 4       # transformer layers over the tokens, after the channel
  adaptation_stages: 1    # components of each type: SNR, rate and feature adaptation
  denoiser_widths: [48, 48]
  noise_scale: 0.05       # unit of the diffused offsets, in RMS radii of the object
  sampling_steps: 2

basis_objects: 60000      # augmented objects to which the principal components are fitted
augmentation: {mirror: 1, axis_swap: 0.25, free_rotation: 0.3, partial: 0.15, noisy: 0.1, keypoints: 0.5}

stages:
  - kind: joint
    steps: 11000
    batch: 32
    matrix_learning_rate: 0.004
    learning_rate: 0.002
    weight_decay: 0.02
    decay: linear
    hidden_share: 0.25
    transport_weight: 0.1
    denoising_weight: 0.05
