id: gensec_burst_modulator
label: Burst Modulator
category: '[GenSeC]/Modem'
flags: [python, throttle]

parameters:
- id: header
  label: Header
  dtype: bool
  default: 'True'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
- id: objects_per_burst
  label: Objects per Burst
  dtype: int
  default: '1'
  hide: part
- id: output
  label: Output To
  dtype: enum
  default: simulation
  options: [simulation, recording, usrp, soapy]
  option_labels: [Simulated channel, Recording, USRP, HackRF or SoapySDR]
- id: interval_s
  label: Min Interval (s)
  dtype: real
  default: '0'
  hide: ${ 'none' if interval_s else 'part' }
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }
- id: max_wait_s
  label: Max Wait (s)
  dtype: real
  default: '0.2'
  hide: ${ 'part' if objects_per_burst > 1 else 'all' }

inputs:
- domain: message
  id: symbols

outputs:
- label: out
  domain: stream
  dtype: complex
- domain: message
  id: sent
  optional: true

asserts:
- ${ 1 <= objects_per_burst <= 64 }
- ${ interval_s >= 0 }

templates:
  imports: |
    from gensec.blocks.burst_modulator import BurstModulator
    from gensec.phy.config import PhyConfig
  make: BurstModulator.for_output('${output}', PhyConfig(bandwidth_hz=${bandwidth_hz}), ${header}, ${objects_per_burst}, ${interval_s}, ${max_wait_s})

documentation: |
  Modulates each payload of real symbols into OFDM bursts, at the power level that the encoder chose.

  Ports:
  - symbols (in): a float PDU with mean square 1 and up to 1,000,000 elements.
  - out: the bursts. The sample rate is 4/3 of Bandwidth.
  - sent (out): a record of each transmitted frame, for the Cloud Sink or the Dashboard.

  With Header set to No, the link is purely analog, and an object's position and size are not transmitted.

  Output To selects what separates the bursts: enough zeros to flush each burst through a simulated channel, a
  short gap in a recording, nothing for a USRP, and a continuous stream of zeros for other radios.

  Min Interval is the minimum time between bursts. With a radio, an object waits at most Max Wait for other
  objects to fill its burst.

  Use the same Bandwidth in every block of the flowgraph.

file_format: 1
