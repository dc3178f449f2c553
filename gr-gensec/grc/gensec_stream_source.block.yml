id: gensec_stream_source
label: Stream Source
category: '[GenSeC]/Sources and Sinks'
flags: [python]

parameters:
- id: path
  label: File, Directory or Bag
  dtype: file_open
  default: ''
- id: fps
  label: Frame Rate (fps)
  dtype: real
  default: '0'
- id: repeat
  label: Repeat
  dtype: int
  default: '1'
- id: topic
  label: Topic
  dtype: string
  default: ''
  hide: ${ 'none' if topic else 'part' }
- id: address
  label: Socket Address
  dtype: string
  default: ''
  hide: ${ 'none' if address else 'part' }
- id: codec
  label: Codec
  dtype: raw
  default: None
  hide: ${ 'none' if codec else 'part' }

outputs:
- domain: message
  id: object

asserts:
- ${ fps >= 0 }
- ${ repeat >= 0 }

templates:
  imports: |
    from gensec.blocks.stream_source_factory import create_stream_source
  make: create_stream_source(${codec}, ${path}, ${fps}, ${repeat}, ${topic}, ${address})

documentation: |
  Reads frames from files, from a topic of a ROS bag, or from a ZeroMQ PULL socket at [HOST:]PORT. Each frame
  is loaded only when it can be sent.

  Ports:
  - object (out): each frame, for a Transmitter or a Codec Encoder.

  With a Frame Rate above 0 the stream is live: the block skips to the newest frame, and adds the capture time
  to each. With 0 it sends every frame, as fast as the link allows. Repeat 0 repeats the frames indefinitely.

  Without a path or a socket it sends the bundled objects, or in a live stream an animation of a trotting
  horse. Use the same Codec as in the Transmitter.

file_format: 1
