id: gensec_object_receiver
label: Receiver
category: '[GenSeC]/Link'
flags: [python]

parameters:
- id: from_radio
  label: Input From Radio
  dtype: bool
  default: 'False'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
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
- label: in
  domain: stream
  dtype: complex

outputs:
- domain: message
  id: object
- domain: message
  id: snr
  optional: true

templates:
  imports: |
    from gensec.blocks.object_receiver import ObjectReceiver
  make: ObjectReceiver(${codec}, ${from_radio}, ${bandwidth_hz})

documentation: |
  Demodulates bursts and decodes their objects. It combines a Burst Receiver and a Codec Decoder.

  Ports:
  - in: baseband samples at 4/3 of Bandwidth.
  - object (out): each decoded object, for the Cloud Sink or the Dashboard.
  - snr (out): feedback for the Transmitter.

  Set Input From Radio to Yes after a Radio Source. A radio cannot be paused, so frames that the decoder has
  no time for are then dropped and reported.

  With Codec None, each frame's header selects the point codec or one of the bundled codecs for scans.

file_format: 1
