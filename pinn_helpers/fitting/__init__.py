"""Parameters from measurements: `fit` (chapters 8 and 9).

Read in this order: the method is in samples, chain, objective, saddle and tighten; the error bars
in noise and uncertainty; what awkward recordings need in outliers, first_guess, gaps, candidate and
search; and the public face in fitted and fit.
"""
