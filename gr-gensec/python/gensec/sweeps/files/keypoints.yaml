# Needs store.safetensors, which `gensec keypoints build` writes, in the current directory.
title: With and without keypoints, by number of views
snrs_db: [0, 10, 20]
rates: [256]
frames: 50
curves:
  - {codec: default, label: no keypoints}
  - {codec: "default,keypoints=store.safetensors,views=2", label: 2 views}
  - {codec: "default,keypoints=store.safetensors,views=10", label: 10 views}
  - {codec: pooled, label: no keypoints}
  - {codec: "pooled,keypoints=store.safetensors,views=2", label: 2 views}
  - {codec: "pooled,keypoints=store.safetensors,views=10", label: 10 views}
