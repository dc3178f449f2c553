id: gensec_radio_sink
label: Radio Sink
category: '[GenSeC]/Radios'
flags: [python, throttle]

parameters:
- id: radio
  label: Radio
  dtype: string
  default: uhd
- id: freq_hz
  label: Frequency (Hz)
  dtype: real
  default: '0'
- id: gain_db
  label: Gain (dB)
  dtype: raw
  default: None
- id: sample_rate_hz
  label: Sample Rate (Hz)
  dtype: raw
  default: None
  hide: part
- id: antenna
  label: Antenna
  dtype: string
  default: ''
  hide: part
- id: amplifier
  label: HackRF Amplifier
  dtype: bool
  default: 'False'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: ${ 'none' if amplifier else 'part' }
- id: profile
  label: Calibration Profile
  dtype: file_open
  default: ''
  hide: part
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
  id: command
  optional: true

templates:
  imports: |
    from gensec.blocks.radio_sink import RadioSink
    from gensec.radio.settings import RadioSettings
    from gensec.phy.config import PhyConfig
  make: RadioSink(RadioSettings.parse(${radio}, ${freq_hz}, ${sample_rate_hz}, ${gain_db}, ${antenna}, ${amplifier}, ${profile}, PhyConfig(bandwidth_hz=${bandwidth_hz}, power='peak')))
  callbacks:
  - apply_settings(set_freq=${freq_hz})
  - apply_settings(set_gain=${gain_db})

documentation: |
  Transmits through a USRP, a HackRF or another SoapySDR device.

  Ports:
  - in: the stream of a Burst Modulator or a Transmitter, whose Output To must match the radio.
  - command (in): changes freq or gain while the flowgraph runs. Frequency and Gain can also follow a
    variable.

  Radio is uhd[:ARGS], hackrf[:ARGS] or soapy:ARGS. Every setting is checked against the device, and the
  flowgraph does not start until Frequency is set.

  Gain None selects the minimum gain. A Calibration Profile limits the gain to 3 dB below the measured
  compression point.

file_format: 1
