title: The point codec and the digital baselines, at equal payload
x: rate
snrs_db: [0, 10]
rates: [128, 256, 512]
curves:
  - codec: default
  - codec: digital
  - codec: digital,source=octree
  - codec: digital,source=draco
