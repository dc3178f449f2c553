# Pass a directory of scans as --data. G-PCC needs MPEG's tmc3 on the PATH.
title: The geometry of whole scans
x: rate
snrs_db: [0, 10, 20]
rates: [4096, 16384, 65536]
frames: 1
equal_airtime: true
curves:
  - codec: dense,attributes=false
  - codec: gpcc,attributes=false
  - codec: digital
  - codec: digital,source=draco
