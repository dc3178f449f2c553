# The comparison of the GAM-3DSC paper. First run `gensec train` for the recipes ascm, cae, vae and vit in the
# current directory. Pass a directory of views as --data.
title: ASCM compared with CAE, VAE and ViT, after equal training
channels: [awgn, rician]
snrs_db: [0, 5, 10, 15, 20, 25]
rates: [auto]
frames: 20
curves:
  - codec: ascm,model=runs/ascm/weights.safetensors
  - codec: ascm,model=runs/ascm/weights.safetensors,mask=false
  - codec: ascm,model=runs/cae/weights.safetensors
  - codec: ascm,model=runs/vae/weights.safetensors
  - codec: ascm,model=runs/vit/weights.safetensors
