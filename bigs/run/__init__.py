"""Job files, their stages, the engine that runs them, and the store."""
