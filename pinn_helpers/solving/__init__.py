"""Initial value problems: `solve` (chapter 7), and SciPy's answer, `reference`.

Read in this order: survey and legs, which both use; then collocation, marching, agreement, solve;
then explicit and reference.
"""
