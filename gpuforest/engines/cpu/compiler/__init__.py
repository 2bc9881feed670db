"""How the CPU engine compiles: Numba, structs, SIMD lanes and exact arithmetic."""
