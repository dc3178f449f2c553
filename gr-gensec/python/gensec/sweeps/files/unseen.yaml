# Pass objects of a category that the models were not trained on as --data. The default is the bundled objects.
title: Unseen objects
snrs_db: [-10, 0, 10, 20]
rates: [128, 1024]
frames: 50
curves:
  - codec: default
  - codec: pooled
