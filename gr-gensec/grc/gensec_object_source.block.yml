id: gensec_object_source
label: Object Source
category: '[GenSeC]/Any Codec'
flags: [python]

parameters:
- id: codec
  label: Codec
  dtype: raw
  default: codec
- id: path
  label: File or Directory
  dtype: file_open
  default: ''
- id: repeat
  label: Repeat
  dtype: int
  default: '1'
- id: tiles
  label: Tiles
  dtype: int
  default: '1'
  hide: ${ 'none' if tiles > 1 else 'part' }

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: object

asserts:
- ${ repeat >= 0 }
- ${ 1 <= tiles <= 256 }

templates:
  imports: from gensec.blocks.object_source import ObjectSource
  make: ObjectSource(${codec}, ${codec}.read_sources([${path}] if ${path} else [], ${tiles}), ${repeat})

documentation: |
  Sends the files that a codec can load. If the path is empty, it sends the codec's bundled objects, which for
  the dense codec is a colored scan.

  Ports:
  - object (out): each object or tile, for a Codec Encoder or a Transmitter.

  Repeat 0 repeats the objects indefinitely. With a point cloud codec, Tiles splits each file into that many
  frames, which the Cloud Sink joins.

  Codec is an object from gensec_tools.codec_names.open_codec. Create it in a variable, so that all blocks
  share it.

file_format: 1
