# A multilayer perceptron with the inputs of GDCE's generator, trained on the squared error.
name: mlp
estimator: {network: mlp}
loss: mse
generator_steps: 1000
batch: 32
