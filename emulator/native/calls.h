// What a compiled kernel asks of the emulator's runtime.
#pragma once

namespace emu {
using Bits = unsigned long long;

enum class WarpOp { SYNC, SHUFFLE, BALLOT, MATCH, ADD, MIN, MAX, AND, OR, XOR };

// Waits for the lanes in `mask`, and returns this lane's result. A shuffle reads lane `source`.
Bits warp_op(WarpOp op, unsigned mask, Bits value, int source = 0);
// Waits for the whole block, and returns how many threads gave a true predicate.
int barrier(int line, bool predicate);
void note_atomic(void* address, int size, void* caller);
}  // namespace emu
