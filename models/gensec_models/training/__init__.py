"""Training of all models.

`trainer.Trainer` is the only training loop. Each model family gives it a `task.Task` with the data, the loss and the
export, and `families.TASKS` lists those tasks.
"""
