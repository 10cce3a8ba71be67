# The two ends of the comparison: one asks OpenSM through ibsim, and one asks the model.
executable('ask-opensm', 'ask_opensm.c', dependencies: [engine, ibumad])
executable('ask-model', 'ask_model.c', dependencies: sim)
