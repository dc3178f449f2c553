"""Channel estimation: from a burst's received grid and reference grid to a gain for every resource element.

`burst_estimator` combines the default estimator, `lmmse`, with offset tracking and with `disturbances`. `estimators`
has the interface for alternative estimators, and the classical ones. `sparse` has the compressed-sensing ones.
"""
