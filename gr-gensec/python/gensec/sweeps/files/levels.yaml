title: Waveform-level compared with symbol-level simulation
channels: [awgn, rayleigh]
snrs_db: [-15, -10, -5, 0, 5, 10, 15, 20]
rates: [256]
frames: 250
curves:
  - {codec: default, level: symbols}
  - {codec: default, level: waveform}
