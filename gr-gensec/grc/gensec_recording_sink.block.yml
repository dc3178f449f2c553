id: gensec_recording_sink
label: Recording Sink
category: '[GenSeC]/Sources and Sinks'
flags: [python]

parameters:
- id: path
  label: SigMF File
  dtype: file_save
  default: ''
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }

inputs:
- label: in
  domain: stream
  dtype: complex
- domain: message
  id: burst
  optional: true

asserts:
- ${ len(path) > 0 }

templates:
  imports: |
    from gensec.blocks.recording_sink import RecordingSink
    from gensec.phy.config import PhyConfig
  make: RecordingSink(${path}, PhyConfig(bandwidth_hz=${bandwidth_hz}))

documentation: |
  Writes a stream as a SigMF recording in cf32 format. It does not overwrite an existing recording.

  Ports:
  - in: the samples. Bursts from a Burst Modulator are annotated.
  - burst (in): in a receiver, connect the Burst Receiver's burst port to annotate the detected bursts.

file_format: 1
