"""How much evidence every check for pile-ups demands."""

#: The chance that one check raises an alarm on a clean sample.
FALSE_ALARM = 1e-3
#: Depth and throughput vary the true density, and a flag costs the real lines that it covers:
#: there must be this many times the expected candidates, so that most are false.
LEAST_EXCESS = 3.0
