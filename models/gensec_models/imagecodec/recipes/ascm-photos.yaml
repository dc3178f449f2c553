# ASCM for opaque images. No features are spent on transparency, so all of them describe color.
name: ascm-photos
start_from: ascm-weak
architecture: {design: ascm, width: 128, encoder_layers: 1, jscc_layers: 2, decoder_layers: 3}
schedule: {batch: 8, learning_rate: 0.0015, matrix_learning_rate: 0.003, weight_decay: 0.02, warmup_share: 0.01, decay: linear}
steps: 12000
crop: 96
cut_out_share: 0
distorted_share: 0.1
taught_share: 0.1
spans: [1, 1, 2]
