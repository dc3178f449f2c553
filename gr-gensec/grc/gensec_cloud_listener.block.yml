id: gensec_cloud_listener
label: Cloud Listener
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5557"'
- id: tiles
  label: Tiles
  dtype: int
  default: '1'
  hide: ${ 'part' if tiles == 1 else 'none' }
- id: keep_outliers
  label: Keep Outliers
  dtype: bool
  default: 'False'
  hide: part

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: cloud

asserts:
- ${ 1 <= tiles <= 256 }

templates:
  imports: from gensec.blocks.cloud_listener import CloudListener
  make: CloudListener(${address}, ${tiles}, keep_outliers=${keep_outliers})

documentation: |
  Reads point clouds from a ZeroMQ PULL socket. Each message has up to a million rows of x, y and z as
  little-endian float64.

  Ports:
  - cloud (out): each cloud or tile, as from a Cloud Source.

  Tiles and Keep Outliers are as in the Cloud Source. Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
