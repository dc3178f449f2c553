title: Effect of the channel estimator on the Chamfer distance
level: waveform
channels: [tdl-c]
snrs_db: [0, 10]
rates: [1024]
doppler_hz: 50
impairments: hackrf
curves:
  - {codec: default, estimator: ls}
  - {codec: default, estimator: mmse}
  - {codec: default, estimator: omp}
  - {codec: default, estimator: amp}
  - {codec: default, estimator: lmmse}
  - {codec: default, estimator: gdce}
  - {codec: default, estimator: gdce-plain}
