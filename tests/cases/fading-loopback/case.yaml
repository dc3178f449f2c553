format_version: 1
loopback:
  snr_db: 15,0@5
  channel:
    kind: tdl-a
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
    model: default
    device: auto
    rates:
      rate: null
      target_cd: 0.003
      max_rate: 1024
    sampling:
      sampler: auto
      steps: 0
      points: 1024
      seed: 0
    keypoints: null
    codec: null
    codec_rate: null
  header: 'on'
  estimator: lmmse
  seed: 0
  repeat: 3
sources:
- sent/chair.ply
- sent/horse.ply
- sent/biplane.ply
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  symbol_error_db: -20.0
frames:
- snr_db: 19.59671721842568
  rate: 128
  status: ok
  cd: 0.002559253821341368
  header: null
- snr_db: 19.36484729306454
  rate: 128
  status: ok
  cd: 0.002892759744449653
  header: null
- snr_db: 20.006416878222865
  rate: 128
  status: ok
  cd: 0.006787013527923068
  header: null
- snr_db: 15.38375955743752
  rate: 128
  status: ok
  cd: 0.0027814850578314542
  header: null
- snr_db: 6.121175943567467
  rate: 128
  status: ok
  cd: 0.007328830100224655
  header: null
- snr_db: null
  rate: 128
  status: lost
  cd: null
  header: null
- snr_db: -2.0735211229821813
  rate: 1024
  status: ok
  cd: 0.006773512811528385
  header: null
- snr_db: -4.437160636931539
  rate: 128
  status: ok
  cd: 0.023204797958655453
  header: null
- snr_db: -2.9416810052896887
  rate: 128
  status: ok
  cd: 0.01474096270774547
  header: null
