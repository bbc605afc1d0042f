"""A simulated belt, camera and fabrics, for the demo, the tests and the benchmarks."""
