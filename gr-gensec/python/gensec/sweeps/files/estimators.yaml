title: Channel estimators, at 50 Hz of Doppler shift and with the hackrf preset
channels: [awgn, rician-umi, rayleigh, tdl-a, tdl-c]
snrs_db: [-10, -5, 0, 5, 10, 15, 20, 25]
rates: [1024]
doppler_hz: 50
impairments: hackrf
frames: 250
seed: 1
curves:
  - estimator: ls
  - estimator: mmse
  - estimator: omp
  - estimator: amp
  - estimator: lmmse
  - estimator: smoothers
  - estimator: mlp
  - estimator: unet
  - estimator: cgan
  - estimator: gdce
  - estimator: gdce-plain
  - estimator: true-lmmse
  - estimator: timed-lmmse
