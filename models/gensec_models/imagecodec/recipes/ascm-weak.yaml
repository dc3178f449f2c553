# ASCM for opaque images at a low SNR. A small network is much better there if it is trained only on those SNRs.
name: ascm-weak
architecture: {design: ascm, width: 128, encoder_layers: 1, jscc_layers: 2, decoder_layers: 3}
schedule: {batch: 8, learning_rate: 0.0015, matrix_learning_rate: 0.004, weight_decay: 0.02, warmup_share: 0.01, decay: linear}
steps: 24000
crop: 96
cut_out_share: 0
distorted_share: 0.1
highest_snr_db: 4
taught_share: 0.1
spans: [2, 2, 4]
