id: gensec_feedback_transmitter
label: Feedback Transmitter
category: '[GenSeC]/Radios'
flags: [python, throttle]

parameters:
- id: output
  label: Output To
  dtype: enum
  default: usrp
  options: [usrp, soapy]
  option_labels: [USRP, HackRF or SoapySDR]
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }

inputs:
- domain: message
  id: snr

outputs:
- label: out
  domain: stream
  dtype: complex

templates:
  imports: |
    from gensec.blocks.feedback_transmitter import FeedbackTransmitter
    from gensec.phy.config import PhyConfig
  make: FeedbackTransmitter.for_output('${output}', phy_config=PhyConfig(bandwidth_hz=${bandwidth_hz}))

documentation: |
  Sends a receiver's feedback over a return link, as ten bursts per second in a robust mode.

  Ports:
  - snr (in): feedback from a Burst Receiver or a Receiver.
  - out: the bursts, for a Radio Sink.

  Tune that Radio Sink at least two bandwidths away from the forward link's frequency.

file_format: 1
