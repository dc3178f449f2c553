title: Bit error rate of uncoded BPSK, which matches theory at symbol level
snrs_db: [-5, 0, 2, 4, 6]
rates: [2048]
impairments: hackrf
frames: 100
curves:
  - {codec: bits, level: symbols}
  - {codec: bits, level: waveform}
