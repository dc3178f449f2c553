# GDCE: a conditional GAN followed by a diffusion model. Its generator alone is the estimator `cgan`.
name: gdce
estimator: {network: unet, refinement_steps: 2}
loss: cgan
generator_steps: 1000
diffusion_steps: 300
batch: 32
