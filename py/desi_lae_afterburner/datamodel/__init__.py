"""Every column, unit and warning bit, once. The writers and the docs read them from here."""
