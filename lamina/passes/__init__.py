"""IR to IR: a folder for each level or family of passes. The files here order, find and run passes, or build ops."""
