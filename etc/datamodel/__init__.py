"""Write the pages of doc/datamodel, in the form that desidatamodel's ``check_model`` reads."""
