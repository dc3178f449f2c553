format_version: 4
loopback:
  snr_db: '10'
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
    spec: dense
    options:
      surface: auto
      device: auto
      target_cd: 0.0025
      refine: 0
      attributes: true
      sampler: auto
      steps: 0
      points: null
      seed: 0
      model: dense
    rate: 3072
    max_rate: 1000000
  air:
    bandwidth_hz: 1500000.0
    power: average
    version: 2
  objects_per_burst: 1
  header: 'on'
  estimator: lmmse
  seed: 0
  repeat: 1
  tiles: 1
sources:
- sent/scan.ply
originals: {}
estimator: null
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  scan_psnr_db: 0.3
  symbol_error_db: -20.0
frames:
- snr_db: 9.69433202802033
  rate: 3072
  status: ok
  cd: null
  psnrs_db:
    d1_db: 45.47719195774667
    d2_db: 52.537895872556525
    y_db: 25.23573551814621
  header: null
