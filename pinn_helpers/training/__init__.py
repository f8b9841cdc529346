"""One network, trained on a loss: `train`, `Family` and `minimise` (chapters 1 to 6, 10 and 11).

Read in this order: network, model, losses, optimisers, history, minimise; then normalisation,
conditions, trained, train; then family and sliders.
"""
