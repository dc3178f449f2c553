id: gensec_feedback_receiver
label: Feedback Receiver
category: '[GenSeC]/Radios'
flags: [python]

inputs:
- label: in
  domain: stream
  dtype: complex

outputs:
- domain: message
  id: snr

templates:
  imports: |
    from gensec.blocks.feedback_receiver import FeedbackReceiver
  make: FeedbackReceiver()

documentation: |
  Demodulates the bursts of a Feedback Transmitter.

  Ports:
  - in: the return link's samples, from a Radio Source.
  - snr (out): the feedback, for a Transmitter or an encoder.

file_format: 1
