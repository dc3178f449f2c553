title: Quality over SNR and rate
channels: [awgn, rayleigh, rayleigh-per-symbol]
rates: [32, 256, 1024]
curves:
  - codec: default
  - codec: pooled
