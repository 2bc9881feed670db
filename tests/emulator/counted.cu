// Kernels whose counts are known by hand. test_counter.py runs one block of two warps.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)
#define ALL 0xFFFFFFFF
#define ME int(threadIdx.x)
#define LANE (ME % 32)

struct Wide { int4 first, second, third; };

__device__ int fetch(const int* in, int i) { return in[i]; }

KERNEL(coalesced) { out[ME] = in[ME]; }

KERNEL(shifted) { out[ME] = in[ME + 1]; }

KERNEL(strided) { out[2 * ME] = in[8 * ME]; }

KERNEL(broadcast) { out[ME] = in[0]; }

KERNEL(half_idle) {
    if (LANE < 16) out[ME] = in[ME];
}

KERNEL(vector) {
    int4 words = ((const int4*)in)[ME];
    out[ME] = words.x + words.y + words.z + words.w;
}

KERNEL(wide_struct) { ((Wide*)out)[ME] = ((const Wide*)in)[ME]; }

KERNEL(two_callers) {
    int sum = 0;
    if (LANE % 2) sum += fetch(in, ME);
    if (LANE % 4 < 2) sum += fetch(in, ME + 64);
    out[ME] = sum;
}

KERNEL(alternating) {
    int sum = 0;
    for (int round = 0; round < 4; ++round)
        if (LANE / 16 == round % 2) sum += in[64 * round + ME];
    out[ME] = sum;
}

// One half of the warp takes three steps and the other takes one, and then they swap.
KERNEL(uneven_loops) {
    for (int round = 0; round < 2; ++round) {
        int sum = 0, steps = LANE / 16 == round ? 3 : 1;
        while (steps--) sum += in[64 * (3 * round + steps) + ME];
        out[64 * round + ME] = sum;
    }
}

KERNEL(early_exit) {
    int sum = 0;
    for (int step = 0;; ++step) {
        sum += in[64 * step + ME];
        if (step == LANE / 16) break;
        sum += in[64 * (step + 2) + ME];
    }
    out[ME] = sum;
}

KERNEL(atomics) {
    __shared__ int cells[64];
    cells[ME] = 0;
    __syncthreads();
    if (LANE < 8) atomicAdd(&cells[LANE], 1);
    __syncthreads();
    if (LANE < 2) atomicAdd(out, 1);
    out[64 + ME] = cells[ME];
}

KERNEL(shuffles) {
    int x = in[ME];
    for (int gap = 16; gap; gap /= 2) x += __shfl_xor_sync(ALL, x, gap);
    if (LANE < 16) x += __ballot_sync(0xFFFF, x);
    out[ME] = x;
}

KERNEL(two_spaces) {
    __shared__ int cells[64];
    *(LANE < 8 ? &out[ME] : &cells[ME]) = 1;
}
