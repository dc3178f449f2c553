id: gensec_recording_source
label: Recording Source
category: '[GenSeC]/Sources and Sinks'
flags: [python, throttle]

parameters:
- id: path
  label: SigMF File
  dtype: file_open
  default: ''
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- label: out
  domain: stream
  dtype: complex

asserts:
- ${ len(path) > 0 }

templates:
  imports: from gensec.blocks.recording_source import RecordingSource
  make: RecordingSource(${path}, ${bandwidth_hz})

documentation: |
  Plays a SigMF recording once. The Cloud Sink paces this block, so no frame is dropped.

  Ports:
  - out: the recorded samples, at 4/3 of Bandwidth.

  Set Bandwidth to that of the recorded signal.

file_format: 1
