id: gensec_cloud_publisher
label: Cloud Publisher
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5558"'
- id: codec
  label: Codec
  dtype: raw
  default: None
  hide: ${ 'none' if codec else 'part' }

inputs:
- domain: message
  id: frames

templates:
  imports: |
    from gensec.blocks.cloud_publisher import CloudPublisher
  make: CloudPublisher(${address}, ${codec})

documentation: |
  Publishes each decoded cloud on a ZeroMQ PUB socket, as JSON metadata followed by a .npy file. A slow
  subscriber misses some clouds.

  Ports:
  - frames (in): the output of a decoder or a Receiver.

  Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
