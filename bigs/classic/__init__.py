"""The learners of BIGS, and users' own classes. The default model never comes here."""
