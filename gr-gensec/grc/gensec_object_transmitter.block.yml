id: gensec_object_transmitter
label: Transmitter
category: '[GenSeC]/Link'
flags: [python, throttle]

parameters:
- id: output
  label: Output To
  dtype: enum
  default: simulation
  options: [simulation, recording, usrp, soapy]
  option_labels: [Simulated channel, Recording, USRP, HackRF or SoapySDR]
- id: rate
  label: Rate
  dtype: raw
  default: None
- id: snr_db
  label: Open-Loop SNR (dB)
  dtype: raw
  default: None
  hide: ${ 'part' if snr_db is None else 'none' }
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }
- id: codec
  label: Codec
  dtype: raw
  default: None
  hide: ${ 'none' if codec else 'part' }

inputs:
- domain: message
  id: object
- domain: message
  id: snr
  hide: ${ snr_db is not None }
- domain: message
  id: command
  optional: true

outputs:
- label: out
  domain: stream
  dtype: complex
- domain: message
  id: sent

templates:
  imports: |
    from gensec.blocks.object_transmitter import ObjectTransmitter
  make: ObjectTransmitter(${codec}, '${output}', ${rate}, ${snr_db}, ${bandwidth_hz})
  callbacks:
  - apply_settings(set_rate=${rate})
  - apply_settings(set_snr=${snr_db})

documentation: |
  Encodes objects and modulates them. It combines a Codec Encoder and a Burst Modulator.

  Ports:
  - object (in): objects from a Stream Source or an Object Source.
  - snr (in): the Receiver's feedback. Without feedback, set Open-Loop SNR.
  - command (in): changes rate or the open-loop snr while the flowgraph runs. Rate and Open-Loop SNR can also
    follow a variable.
  - out: the bursts, at 4/3 of Bandwidth.
  - sent (out): a record of each transmitted frame, for the Cloud Sink or the Dashboard.

  Rate is the number of real symbols in a frame. With None, the codec chooses it.

  With Codec None, scans use the dense codec and small objects the point codec. Otherwise Codec is an object
  from gensec_tools.codec_names.open_codec. Create it in a variable, so that all blocks share it.

file_format: 1
