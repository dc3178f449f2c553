format_version: 3
loopback: null
sources: []
estimator: null
tolerances:
  snr_db: 0.5
  frame_cd_ratio: 1.25
  mean_cd_ratio: 1.05
  scan_psnr_db: 0.3
  symbol_error_db: -20.0
frames:
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1000
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: ''
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1001
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1004
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1009
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1016
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1025
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1036
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102030405'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1049
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203040506'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1064
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304050607'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1081
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1100
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 00010203040506070809
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1121
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1144
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1169
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1196
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1225
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1256
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e0f
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1289
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: ''
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1324
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1361
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1400
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1441
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1484
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1529
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102030405'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1576
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203040506'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1625
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304050607'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1676
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1729
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 00010203040506070809
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1784
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1841
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1900
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 1961
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2024
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2089
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e0f
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2156
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: ''
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2225
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2296
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2369
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2444
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2521
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2600
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102030405'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2681
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203040506'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2764
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304050607'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2849
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 2936
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 00010203040506070809
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3025
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3116
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3209
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3304
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3401
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3500
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b0c0d0e0f
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3601
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: ''
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3704
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3809
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3916
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4025
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4136
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4249
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '000102030405'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4364
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '00010203040506'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4481
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: '0001020304050607'
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4600
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4721
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 00010203040506070809
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4844
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a
- snr_db: 59.9999993129245
  rate: 33
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4969
    codec: 7
    run: 2147483653
    model: null
    part: 0
    length: 33
    codec_bytes: 000102030405060708090a0b
- snr_db: 60.0
  rate: 17193
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 70000
    codec: 1
    run: null
    model: null
    part: 0
    length: 17193
    codec_bytes: ''
- snr_db: 59.99999894734362
  rate: 256
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 3
    codec: 0
    run: 2748
    model: 4660
    part: 0
    length: null
    codec_bytes: 9a8140
- snr_db: 24.502311549626974
  rate: 1024
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 4
    codec: 5
    run: null
    model: null
    part: 0
    length: null
    codec_bytes: ''
- snr_db: 60.0
  rate: 100
  status: null
  cd: null
  psnrs_db: {}
  header: null
- snr_db: 60.0
  rate: 100
  status: null
  cd: null
  psnrs_db: {}
  header: null
- snr_db: 59.99999945676896
  rate: 32
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 5
    codec: 1
    run: null
    model: null
    part: 0
    length: null
    codec_bytes: ''
- snr_db: 60.0
  rate: 64
  status: null
  cd: null
  psnrs_db: {}
  header:
    sequence: 6
    codec: 1
    run: null
    model: null
    part: 0
    length: null
    codec_bytes: ''
