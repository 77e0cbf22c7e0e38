"""Questions about loop nests over buffers: their bounds, accesses, dependences, reductions and footprints."""
