title: With and without dual-metric fine-tuning
snrs_db: [-10, 0, 10, 20]
curves:
  - {codec: pooled-short, label: dual metric}
  - {codec: pooled-mse, label: MSE alone}
