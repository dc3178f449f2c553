# Pass a directory of images as --data. The rates suit images of about 50,000 pixels.
title: The image codec compared with standard image formats
x: ratio
snrs_db: [0, 10, 20]
rates: [12288, 24576, 49152]
frames: 1
equal_airtime: true
curves:
  - codec: ascm
  - codec: avif
  - codec: webp
  - codec: jpeg
