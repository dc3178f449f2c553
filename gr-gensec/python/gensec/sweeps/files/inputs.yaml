title: Noisy and partial input, measured against the complete, clean object
snrs_db: [0, 10, 20]
rates: [1024]
curves:
  - {codec: default, label: clean}
  - {codec: "default,noise=0.02", label: noisy}
  - {codec: "default,half=true", label: half}
  - {codec: completion, label: clean}
  - {codec: "completion,noise=0.02", label: noisy}
  - {codec: "completion,half=true", label: half}
