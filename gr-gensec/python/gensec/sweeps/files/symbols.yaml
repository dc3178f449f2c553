title: Airtime needed for equal quality
x: airtime
snrs_db: [0, 10]
rates: [32, 64, 128, 256, 512, 1024]
frames: 32
equal_airtime: true
curves:
  - codec: default
  - {codec: digital, rates: [128, 256, 512, 1024, 2048, 4096]}
