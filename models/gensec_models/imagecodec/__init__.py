"""ASCM, the learned image codec of the GAM-3DSC paper, and the CAE, VAE and ViT designs that it is compared with."""
