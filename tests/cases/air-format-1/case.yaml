format_version: 1
loopback: null
sources: []
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  symbol_error_db: -20.0
frames:
- snr_db: 59.999977242140645
  rate: 1024
  status: null
  cd: null
  header:
    sequence: 0
    codec: 0
    run: 2748
    model: 4660
    length: null
    part: 0
    codec_bytes: 9a8140
- snr_db: 59.99999624324772
  rate: 32
  status: null
  cd: null
  header:
    sequence: 17
    codec: 5
    run: null
    model: null
    length: null
    part: 0
    codec_bytes: ''
- snr_db: 60.0
  rate: 2048
  status: null
  cd: null
  header:
    sequence: 70000
    codec: 0
    run: 1
    model: null
    length: null
    part: 0
    codec_bytes: ''
- snr_db: 59.99999978924505
  rate: 256
  status: null
  cd: null
  header:
    sequence: 3
    codec: 0
    run: null
    model: 65535
    length: null
    part: 0
    codec_bytes: 000102030405060708090a0b
- snr_db: 59.999997655132745
  rate: 512
  status: null
  cd: null
  header:
    sequence: 4
    codec: 0
    run: null
    model: null
    length: null
    part: 0
    codec_bytes: ''
- snr_db: 59.99999970357973
  rate: 64
  status: null
  cd: null
  header:
    sequence: 5
    codec: 0
    run: null
    model: null
    length: null
    part: 0
    codec_bytes: ''
