batch: 4
diffusion_steps: 20
estimator:
  refinement_steps: 2
  width: 4
generator_steps: 40
learning_rate: 0.02
loss: cgan
name: tiny
