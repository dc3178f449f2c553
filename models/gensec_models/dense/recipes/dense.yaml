# The networks of the dense codec. They are sized for one CPU core that has bfloat16.
name: dense
architecture: {width: 256, semantic_layers: 2, jscc_layers: 1, decoder_layers: 4, skeleton_width: 64, diffusion_width: 96}
stages:
  - {kind: skeleton, steps: 9000, batch: 4096, learning_rate: 0.006, matrix_learning_rate: 0.01, weight_decay: 0.02, decay: linear}
  - {kind: geometry, steps: 60000, batch: 1536, learning_rate: 0.002, matrix_learning_rate: 0.004, weight_decay: 0.04, warmup_share: 0.005, decay: linear}
  - {kind: diffusion, steps: 8000, batch: 128, learning_rate: 0.004, matrix_learning_rate: 0.008, weight_decay: 0.01, decay: linear}
checkpoint_every: 1000
pieces: 2600
block_sides: [5, 6, 7, 8, 8, 8, 8, 9, 9, 10, 10, 10, 11, 12, 12, 13, 14, 15, 16, 16, 18, 22]
