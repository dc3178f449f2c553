id: gensec_radio_source
label: Radio Source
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
- domain: message
  id: command
  optional: true

outputs:
- label: out
  domain: stream
  dtype: complex

templates:
  imports: |
    from gensec.blocks.radio_source import RadioSource
    from gensec.radio.settings import RadioSettings
    from gensec.phy.config import PhyConfig
  make: RadioSource(RadioSettings.parse(${radio}, ${freq_hz}, ${sample_rate_hz}, ${gain_db}, ${antenna}, ${amplifier}, ${profile}, PhyConfig(bandwidth_hz=${bandwidth_hz})))
  callbacks:
  - apply_settings(set_freq=${freq_hz})
  - apply_settings(set_gain=${gain_db})

documentation: |
  Receives from a USRP, a HackRF or another SoapySDR device.

  Ports:
  - out: samples at the modem's sample rate, which is 4/3 of Bandwidth.
  - command (in): changes freq or gain while the flowgraph runs. Frequency and Gain can also follow a
    variable.

  Radio is uhd[:ARGS], hackrf[:ARGS] or soapy:ARGS. Every setting is checked against the device, and the
  flowgraph does not start until Frequency is set.

  Gain None selects 40% of the gain range. A Calibration Profile corrects the frequency error and the IQ
  imbalance.

file_format: 1
