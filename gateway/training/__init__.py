"""PSO-SVR training: the only importer of scikit-learn, CoolProp and matplotlib.

CoolProp, SciPy and scikit-learn take seconds to load. They are imported where they are used, so
that a mistake in a table is reported at once.
"""
