title: Digital links with and without feedback, at waveform level
level: waveform
impairments: hackrf
snrs_db: [-8, -6, -4, 0, 4, 8, 12, 16, 20]
rates: [1024]
frames: 32
equal_airtime: true
curves:
  - codec: default
  - codec: digital
  - {codec: digital, rates: [2048], label: twice the payload}
  - {codec: "digital,fixed_snr_db=7"}
