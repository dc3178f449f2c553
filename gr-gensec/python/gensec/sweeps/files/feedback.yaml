title: Immediate, delayed and no feedback, while the mean SNR drifts by 6 dB
shadowing_db: 6
snrs_db: [-5, 5, 15]
rates: [1024]
frames: 250
curves:
  - {codec: default, label: feedback}
  - {codec: default, label: 20 frames late, feedback_delay_frames: 20}
  - {codec: default, label: fixed at 5 dB, fixed_snr_db: 5}
  - {codec: default, label: fixed at -15 dB, fixed_snr_db: -15}
