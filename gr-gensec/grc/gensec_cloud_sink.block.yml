id: gensec_cloud_sink
label: Cloud Sink
category: '[GenSeC]/Sources and Sinks'
flags: [python]

parameters:
- id: folder
  label: Output Directory
  dtype: string
  default: ''
- id: keep_symbols
  label: Save Symbols
  dtype: bool
  default: 'False'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part
- id: keep_objects
  label: Save Objects
  dtype: bool
  default: 'True'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part
- id: has_receiver
  label: Has Receiver
  dtype: bool
  default: 'True'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part
- id: emd
  label: Exact EMD
  dtype: bool
  default: 'True'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part
- id: live
  label: Live
  dtype: bool
  default: 'False'
  hide: part
- id: codec
  label: Codec
  dtype: raw
  default: None
  hide: ${ 'none' if codec else 'part' }

inputs:
- domain: message
  id: frames

outputs:
- domain: message
  id: progress
  optional: true
  hide: true

templates:
  imports: |
    from gensec.blocks.base import fail_on_block_errors
    from gensec.blocks.process_tuning import tune_process
    from gensec.blocks.cloud_sink import CloudSink
  make: |-
    CloudSink(${folder}, ${keep_symbols}, ${has_receiver}, emd=${emd}, codec=${codec}, keep_objects=${keep_objects}, live=${live})
    fail_on_block_errors()
    tune_process()

documentation: |
  Saves each received cloud as a PLY file, computes its metrics against the transmitted cloud, and joins tiles
  into scans. It writes report.json and report.html when the flowgraph stops.

  Ports:
  - frames (in): connect both the modulator's sent port and the decoder's output.

  If Output Directory is empty, a new directory is created in runs/. With Save Objects set to No, only the
  reports are written. With Live, metrics are not computed either.

  In a flowgraph that only transmits, set Has Receiver to No. After a Codec Decoder, set Codec to the
  decoder's codec, which then saves the objects and computes their metrics.

file_format: 1
