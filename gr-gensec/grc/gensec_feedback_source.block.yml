id: gensec_feedback_source
label: Feedback Source
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5555"'

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: snr

templates:
  imports: from gensec.blocks.feedback_source import FeedbackSource
  make: FeedbackSource(${address})

documentation: |
  Subscribes to a Feedback Sink. Malformed messages are ignored.

  Ports:
  - snr (out): the feedback, for a Transmitter or an encoder.

  Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
