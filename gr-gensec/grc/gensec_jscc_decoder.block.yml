id: gensec_jscc_decoder
label: JSCC Decoder
category: '[GenSeC]/Point Cloud Codec'
flags: [python]

parameters:
- id: model
  label: Model
  dtype: string
  default: default
- id: device
  label: Device
  dtype: enum
  default: auto
  options: [auto, cpu, cuda]
  hide: part

inputs:
- domain: message
  id: symbols

outputs:
- domain: message
  id: feature

templates:
  imports: from gensec.blocks.jscc_decoder import JsccDecoder
  make: JsccDecoder(${model}, '${device}')

documentation: |
  Recovers the semantic feature from received symbols.

  Ports:
  - symbols (in): received symbols from a Burst Receiver or a Symbol Source.
  - feature (out): each feature, for the Diffusion Decoder.

  A frame from another model or codec is passed on undecoded, with the reason.

file_format: 1
