# GDCE with only the pilots and the received signal as inputs, as in GAM-3DSC.
name: gdce-plain
estimator: {network: unet, smoothers: false, refinement_steps: 2}
loss: cgan
generator_steps: 1000
diffusion_steps: 300
batch: 32
