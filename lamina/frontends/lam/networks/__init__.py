"""`network` definitions. Only a program that uses one imports these modules."""
