# GAM-3DSC's image codec: transformers on both sides, and a mask head.
name: ascm
architecture: {design: ascm, width: 192, encoder_layers: 4, decoder_layers: 5}
schedule: {batch: 96, learning_rate: 0.001, matrix_learning_rate: 0.004, weight_decay: 0.02, warmup_share: 0.02, decay: linear}
steps: 15000
crop: 112
