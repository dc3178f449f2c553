# GDCE's generator, trained on the squared error, without a discriminator or a diffusion model.
name: unet
estimator: {network: unet}
loss: mse
generator_steps: 1000
batch: 32
