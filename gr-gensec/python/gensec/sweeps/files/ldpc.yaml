title: The waterfall of the LDPC code on QPSK
snrs_db: [0.5, 1, 1.5, 2, 2.5]
rates: [1024]
impairments: hackrf
frames: 100
curves:
  - {codec: "bits,modulation=qpsk,ldpc=true", level: symbols}
  - {codec: "bits,modulation=qpsk,ldpc=true", level: waveform}
