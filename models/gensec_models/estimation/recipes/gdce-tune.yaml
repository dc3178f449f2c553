# The shipped GDCE, fine-tuned on the channels in your recordings.
name: gdce-tune
estimator: {network: unet, refinement_steps: 2}
loss: cgan
start_from: gdce
generator_steps: 500
diffusion_steps: 100
batch: 16
learning_rate: 1.0e-3
