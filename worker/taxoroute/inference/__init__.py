"""Working out from a sample of outputs what a first policy should say."""
