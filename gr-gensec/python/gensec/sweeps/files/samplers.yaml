title: Latency against quality, by sampler
x: latency
snrs_db: [15]
rates: [1024]
frames: 32
curves:
  - {codec: "pooled,sampler=ddpm,steps=200", label: ddpm x 200}
  - {codec: "pooled,sampler=ddim,steps=32", label: ddim x 32}
  - {codec: "pooled,sampler=ddim,steps=6", label: ddim x 6}
  - {codec: "pooled,sampler=ddim,steps=3", label: ddim x 3}
  - {codec: "pooled,sampler=rectified,steps=6", label: rectified x 6}
  - {codec: "pooled,sampler=rectified,steps=3", label: rectified x 3}
  - {codec: "default,sampler=ddpm,steps=32", label: ddpm x 32}
  - {codec: "default,sampler=rectified,steps=2", label: rectified x 2}
  - {codec: "default,sampler=rectified,steps=1", label: rectified x 1}
