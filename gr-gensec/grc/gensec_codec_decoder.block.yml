id: gensec_codec_decoder
label: Codec Decoder
category: '[GenSeC]/Any Codec'
flags: [python]

parameters:
- id: codec
  label: Codec
  dtype: raw
  default: codec

inputs:
- domain: message
  id: symbols

outputs:
- domain: message
  id: object

templates:
  imports: from gensec.blocks.codec_decoder import CodecDecoder
  make: CodecDecoder(${codec})

documentation: |
  Decodes received symbols with any codec, using the equalization that the codec requests.

  Ports:
  - symbols (in): received symbols from a Burst Receiver or a Symbol Source.
  - object (out): each decoded object, or the reason why decoding failed.

  Codec is an object from gensec_tools.codec_names.open_codec. Create it in a variable, so that all blocks
  share it.

file_format: 1
