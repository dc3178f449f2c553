id: gensec_burst_receiver
label: Burst Receiver
category: '[GenSeC]/Modem'
flags: [python]

parameters:
- id: estimator
  label: Estimator
  dtype: enum
  default: lmmse
  options: [lmmse, ls, mmse, omp, amp, mlp, unet, cgan, gdce, gdce-plain, file]
  option_labels: [Delay-domain LMMSE, Least squares, MMSE with a fixed covariance, OMP, AMP, MLP, U-Net, CGAN, GDCE,
    GDCE without smoothers, Weights file]
- id: weights
  label: Estimator Weights
  dtype: file_open
  default: ''
  hide: ${ 'none' if estimator == 'file' else 'all' }
- id: max_rate
  label: Max Rate
  dtype: int
  default: '1024'
  hide: part
- id: backlog_frames
  label: Backlog (frames)
  dtype: int
  default: '0'
  hide: ${ 'none' if backlog_frames else 'part' }
- id: plots
  label: Plot Ports
  dtype: bool
  default: 'False'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part
- id: bandwidth_hz
  label: Bandwidth (Hz)
  dtype: real
  default: '1.5e6'
  hide: ${ 'part' if bandwidth_hz == 1.5e6 else 'none' }
- id: keep_channel
  label: Save Channel
  dtype: bool
  default: 'False'
  options: ['True', 'False']
  option_labels: ['Yes', 'No']
  hide: part

inputs:
- label: in
  domain: stream
  dtype: complex
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: symbols
- domain: message
  id: snr
  optional: true
- domain: message
  id: burst
  optional: true
  hide: ${ not plots }
- domain: message
  id: cells
  optional: true
  hide: ${ not plots }

asserts:
- ${ max_rate >= 32 }
- ${ backlog_frames >= 0 }

templates:
  imports: |
    from gensec.blocks.burst_receiver import BurstReceiver
    from gensec.phy.config import PhyConfig
  make: |-
    BurstReceiver(PhyConfig(bandwidth_hz=${bandwidth_hz}), ${weights if estimator == 'file' else repr(str(estimator))}, ${max_rate}, ${backlog_frames},
        ${keep_channel})

documentation: |
  Detects and demodulates the OFDM bursts in a continuous stream. It handles every mode, any signal level, a
  mirrored spectrum, and a carrier frequency offset of up to a sixth of the bandwidth.

  Ports:
  - in: baseband samples at 4/3 of Bandwidth.
  - symbols (out): the LMMSE estimates of each payload's symbols.
  - snr (out): feedback for an encoder, with the smoothed SNR and Max Rate.
  - burst (out): each burst's samples as a complex PDU, if Plot Ports is Yes.
  - cells (out): each equalized payload as a complex PDU, if Plot Ports is Yes.

  Estimator selects the channel estimator for the payload; see docs/guides/channel-estimation.md. Max Rate is
  the largest number of real symbols per frame that the feedback allows.

  After a Radio Source, set Backlog above 0. If the decoder is too slow, the oldest frames are then dropped,
  so memory use stays bounded.

  With Save Channel, the Cloud Sink writes the channel estimates to channel.npz, which the Channel block can
  replay.

file_format: 1
