title: Quality against SNR, compared with the baselines
rates: [256, 1024]
equal_airtime: true
curves:
  - codec: default
  - codec: pooled
  - codec: digital
  - {codec: digital, best_of: [{modulation: bpsk}, {modulation: qpsk}, {modulation: 16qam}]}
  - codec: digital,source=draco
  - codec: capacity
  - {codec: analog, best_of: [{repeats: 1}, {repeats: 2}, {repeats: 4}, {repeats: 8}, {repeats: 16}]}
