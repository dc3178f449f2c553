title: The point codec and the digital baseline in fading, with feedback of the mean SNR
channels: [rician, rayleigh]
snrs_db: [5, 15]
rates: [1024]
frames: 250
equal_airtime: true
curves:
  - codec: default
  - codec: digital
  - {codec: digital, best_of: [{margin_db: 3}, {margin_db: 6}, {margin_db: 9}, {margin_db: 12}]}
