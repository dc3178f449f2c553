format_version: 1
loopback:
  snr_db: '12'
  channel:
    kind: rician
    doppler_hz: 10.0
    delay_spread_ns: 300.0
    rician_k_db: 10.0
    distance_m: null
    carrier_hz: 2450000000.0
    impairments:
      carrier_offset_hz: 98000.0
      clock_error_ppm: 40.0
      delay_samples: 0.4
      phase_noise_deg: 1.0
      leakage_db: null
      dc_db: -5.0
      iq_image_db: -35.0
      clip_db: null
      bits: 8
      drops_per_s: 0.0
  coding:
    model: pooled
    device: auto
    rates:
      rate: null
      target_cd: 0.001
      max_rate: 384
    sampling:
      sampler: ddim
      steps: 2
      points: 1100
      seed: 5
    keypoints: null
    codec: null
    codec_rate: null
    codec_max_rate: 1000000
  header: 'on'
  estimator: ls
  seed: 5
  repeat: 1
  tiles: 1
sources:
- sent/horse.ply
estimator: null
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  symbol_error_db: -20.0
frames:
- snr_db: 14.360080342740895
  rate: 384
  status: ok
  cd: 0.04111787887066378
  header: null
