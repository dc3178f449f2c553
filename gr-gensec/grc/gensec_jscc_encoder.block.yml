id: gensec_jscc_encoder
label: JSCC Encoder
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
- id: rate
  label: Rate
  dtype: raw
  default: None
  options: [None, '32', '64', '128', '256', '384', '512', '640', '768', '896', '1024']
  option_labels: [auto, '32', '64', '128', '256', '384', '512', '640', '768', '896', '1024']
- id: target_cd
  label: Target CD
  dtype: real
  default: '2.5e-3'
  hide: ${ 'all' if rate else 'none' }
- id: max_rate
  label: Max Rate
  dtype: int
  default: '1024'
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
- id: surface
  label: Surface Model
  dtype: string
  default: auto
  hide: part
- id: refine
  label: Refinement Steps
  dtype: int
  default: '0'
  hide: part

inputs:
- domain: message
  id: feature
- domain: message
  id: snr
  hide: ${ feedback == 'StatedControl' }
- domain: message
  id: command
  optional: true

outputs:
- domain: message
  id: symbols

asserts:
- ${ 0 <= refine <= 1000 }
- ${ rate in (None, 32, 64, 128, 256, 384, 512, 640, 768, 896, 1024) }
- ${ 0 < target_cd < 1 }
- ${ max_rate >= (rate or 32) }

templates:
  imports: |
    from gensec.blocks.jscc_encoder import JsccEncoder
    from gensec.link.control import ${feedback}
    from gensec.phy.config import PhyConfig
  make: JsccEncoder(${model}, '${device}', ${rate}, ${feedback}(${ f'{snr_db}, ' if feedback == 'StatedControl' else '' }phy_config=PhyConfig(power='${ ('peak' if feedback == 'LiveControl' else 'average') if power == 'auto' else power }')), ${max_rate}, ${target_cd}, ${surface}, ${refine})
  callbacks:
  - apply_settings(set_rate=${rate})
  - apply_settings(set_snr=${snr_db})

documentation: |
  Maps a semantic feature to real symbols that are adapted to the SNR, and selects the burst mode.

  Ports:
  - feature (in): features from the Semantic Encoder.
  - snr (in): feedback from a Burst Receiver, a Feedback Source or a Feedback Receiver.
  - command (in): changes rate or the open-loop snr while the flowgraph runs.
  - symbols (out): payloads and probes for the Burst Modulator.

  Rate is the number of real symbols in a frame. With auto, the encoder selects the smallest rate, up to Max
  Rate, that is expected to reach the Chamfer distance Target CD.

  With feedback as the SNR Source, the encoder starts by sending probes. With simulated feedback it waits for
  the report on each burst, so runs are reproducible. Live feedback is for radios: the encoder probes again
  after a pause, and uses a robust fallback mode when the feedback is stale.

  With Power Limit set to Peak, the mean power is raised at the same peak power, by as much as the SNR allows.

  Surface Model fits the symbols to the object, and rotates the object. It is auto, off, or the path of a
  weights file. Refinement Steps optimize the symbols further; 40 steps take about a second.

file_format: 1
