format_version: 1
loopback: null
sources: []
estimator: lmmse
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  symbol_error_db: -20.0
frames:
- snr_db: 39.164677695213584
  rate: 64
  status: null
  cd: null
  header:
    sequence: 0
    codec: 0
    run: 120
    model: 14163
    length: null
    part: 0
    codec_bytes: dcf61584cc20
- snr_db: 39.164677695213584
  rate: 64
  status: null
  cd: null
  header:
    sequence: 1
    codec: 0
    run: 120
    model: 14163
    length: null
    part: 0
    codec_bytes: d4f65995ccb0
