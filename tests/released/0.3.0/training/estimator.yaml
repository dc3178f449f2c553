batch: 4
checkpoint_every: 2
diffusion_steps: 3
estimator:
  refinement_steps: 2
  width: 4
generator_steps: 3
learning_rate: 0.02
loss: cgan
name: gdce
