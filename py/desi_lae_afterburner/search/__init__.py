"""From spectra to identified lines: the gate, the two networks and the class decision."""
