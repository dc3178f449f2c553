# VAE-SC, a baseline in the GAM-3DSC paper: a variational autoencoder that sends every feature.
name: vae
architecture: {design: vae, width: 128, encoder_layers: 1, decoder_layers: 2}
schedule: {batch: 10, learning_rate: 0.0015, matrix_learning_rate: 0.004, weight_decay: 0.02, warmup_share: 0.035, decay: linear}
steps: 4000
crop: 64
