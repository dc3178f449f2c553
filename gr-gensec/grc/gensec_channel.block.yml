id: gensec_channel
label: Channel
category: '[GenSeC]/Modem'
flags: [python]

# `kind` is a string, so its options are only suggestions, and a newly registered channel model needs no change here.
# A field is hidden only for the models that are known not to use it.
parameters:
- id: kind
  label: Channel Model
  dtype: string
  default: awgn
  options: [awgn, rayleigh, rician, tdl-a, tdl-c, tdl-d]
  option_labels: [AWGN, Rayleigh, Rician, TDL-A, TDL-C, TDL-D]
- id: snr
  label: SNR (dB)
  dtype: raw
  default: '10'
- id: doppler_hz
  label: Max Doppler (Hz)
  dtype: real
  default: '10'
  hide: ${ 'all' if kind in ('awgn',) else 'none' }
- id: delay_spread_ns
  label: RMS Delay Spread (ns)
  dtype: real
  default: '300'
  hide: ${ 'all' if kind in ('awgn', 'rayleigh', 'rician') else 'none' }
- id: rician_k_db
  label: Rician K-Factor (dB)
  dtype: real
  default: '10'
  hide: ${ 'all' if kind in ('awgn', 'rayleigh', 'tdl-a', 'tdl-c', 'tdl-d') else 'none' }
- id: distance_m
  label: UMi Distance (m)
  dtype: raw
  default: None
  hide: part
- id: impairments
  label: Impairments
  dtype: string
  default: none
- id: seed
  label: Seed
  dtype: int
  default: '0'
  hide: part
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }
- id: measured
  label: Measured Channel
  dtype: file_open
  default: ''
  hide: ${ 'none' if measured else 'part' }

inputs:
- label: in
  domain: stream
  dtype: complex
- domain: message
  id: command
  optional: true

outputs:
- label: out
  domain: stream
  dtype: complex

asserts:
- ${ 0 <= doppler_hz <= 1000 }
- ${ 0 <= delay_spread_ns <= 10000 }
- ${ seed >= 0 }

templates:
  imports: |
    from gensec.phy.channel_models import CHANNEL_MODELS
    from gensec.blocks.channel import Channel
    from gensec.phy.channel import ChannelSettings
    from gensec.phy.impairments import parse_impairments
    from gensec.phy.config import PhyConfig
  make: |-
    Channel(
        ChannelSettings(
            kind=${measured} or ${kind}, doppler_hz=${doppler_hz}, delay_spread_ns=${delay_spread_ns}, rician_k_db=${rician_k_db},
            distance_m=${distance_m}, impairments=parse_impairments(${impairments})),
        PhyConfig(bandwidth_hz=${bandwidth_hz}), ${snr}, ${seed})
  callbacks:
  - apply_settings(set_snr=${snr})
  - apply_settings(set_kind=${measured} or ${kind})

documentation: |
  Simulates fading, noise and radio impairments, reproducibly for a given Seed.

  Ports:
  - in, out: the transmitted and the received samples.
  - command (in): changes snr, or the channel model kind, while the flowgraph runs. SNR and Channel Model can
    also follow a variable.

  Channel Model is any name in gensec.phy.channel_models.CHANNEL_MODELS. Type the name if the menu does not
  list it. This block imports that table, so a chooser in the same flowgraph can use list(CHANNEL_MODELS) as
  its options. A Measured Channel replaces the model.

  SNR is the mean Es/N0 per subcarrier. It is a number, or a quoted schedule by frame index, such as
  '20,-5@12,20@24'.

  Impairments is a comma-separated list whose items are none, hackrf, usrp or NAME=VALUE.

file_format: 1
