id: gensec_feedback_sink
label: Feedback Sink
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5555"'

inputs:
- domain: message
  id: snr

templates:
  imports: from gensec.blocks.feedback_sink import FeedbackSink
  make: FeedbackSink(${address})

documentation: |
  Publishes a receiver's feedback as JSON on a ZeroMQ PUB socket.

  Ports:
  - snr (in): feedback from a Burst Receiver or a Receiver.

  Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
