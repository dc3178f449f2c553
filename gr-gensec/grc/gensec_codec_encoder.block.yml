id: gensec_codec_encoder
label: Codec Encoder
category: '[GenSeC]/Any Codec'
flags: [python]

parameters:
- id: codec
  label: Codec
  dtype: raw
  default: codec
- id: rate
  label: Rate
  dtype: raw
  default: None
- id: max_rate
  label: Max Rate
  dtype: raw
  default: None
  hide: ${ 'all' if rate else 'part' }
- id: feedback
  label: SNR Source
  dtype: enum
  default: LockstepControl
  options: [LockstepControl, LiveControl, StatedControl]
  option_labels: ['Feedback, simulated', 'Feedback, live', Open loop]
- id: snr_db
  label: Open-Loop SNR (dB)
  dtype: real
  default: '10'
  hide: ${ 'none' if feedback == 'StatedControl' else 'all' }
- id: power
  label: Power Limit
  dtype: enum
  default: auto
  options: [auto, peak, average]
  option_labels: ['Peak with live feedback', Peak, Average]
  hide: part

inputs:
- domain: message
  id: object
- domain: message
  id: snr
  hide: ${ feedback == 'StatedControl' }
- domain: message
  id: command
  optional: true

outputs:
- domain: message
  id: symbols

templates:
  imports: |
    from gensec.blocks.codec_encoder import CodecEncoder
    from gensec.link.control import ${feedback}
    from gensec.phy.config import PhyConfig
  make: CodecEncoder(${codec}, ${rate}, ${feedback}(${ f'{snr_db}, ' if feedback == 'StatedControl' else '' }phy_config=PhyConfig(power='${ ('peak' if feedback == 'LiveControl' else 'average') if power == 'auto' else power }')), ${max_rate})
  callbacks:
  - apply_settings(set_rate=${rate})
  - apply_settings(set_snr=${snr_db})

documentation: |
  Encodes objects with any codec. SNR Source and Power Limit are as in the JSCC Encoder.

  Ports:
  - object (in): objects from an Object Source or a Stream Source.
  - snr (in): feedback from a Burst Receiver, a Feedback Source or a Feedback Receiver.
  - command (in): changes rate or the open-loop snr while the flowgraph runs.
  - symbols (out): payloads and probes for the Burst Modulator.

  Rate is the number of real symbols in a frame. With None, the codec chooses it. If Max Rate is set, that
  choice is limited by it and by the Burst Receiver's Max Rate.

  Codec is an object from gensec_tools.codec_names.open_codec. Create it in a variable, so that all blocks
  share it.

file_format: 1
