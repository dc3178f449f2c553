format_version: 1
loopback:
  snr_db: 15,5@1
  channel:
    kind: awgn
    doppler_hz: 10.0
    delay_spread_ns: 300.0
    rician_k_db: 10.0
    distance_m: null
    carrier_hz: 2450000000.0
    impairments:
      carrier_offset_hz: 0.0
      clock_error_ppm: 0.0
      delay_samples: 0.0
      phase_noise_deg: 0.0
      leakage_db: null
      dc_db: null
      iq_image_db: null
      clip_db: null
      bits: null
      drops_per_s: 0.0
  coding:
    model: default
    device: auto
    rates:
      rate: 128
      target_cd: 0.0025
      max_rate: 1024
    sampling:
      sampler: auto
      steps: 0
      points: 1024
      seed: 0
    keypoints: null
    codec: null
    codec_rate: null
    codec_max_rate: 1000000
  header: 'on'
  estimator: lmmse
  seed: 0
  repeat: 2
  tiles: 1
sources:
- sent/chair.ply
estimator: null
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  symbol_error_db: -20.0
frames:
- snr_db: 15.224402213457502
  rate: 128
  status: ok
  cd: 0.002758245520049673
  header: null
- snr_db: 5.105540457576522
  rate: 128
  status: ok
  cd: 0.006328169590552247
  header: null
