// Random numbers without state: each is a hash of a key and a position (docs/algorithm.md).

#include "common/base.cuh"

// What `derive` takes to give each of a tree's keys, and each of a node's.
constexpr u64 TREE_ROOT = 0, TREE_DRAWS = 1, TREE_SET_ASIDE = 2, TREE_COLUMNS = 3, TREE_HALF = 5;
constexpr u64 NODE_SHUFFLE = 2, NODE_PIVOT = 3, NODE_CHANCES = 4;

INLINE u64 derive(u64 key, u64 i) {
    u64 x = key + (i + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ x >> 27) * 0x94D049BB133111EBull;
    return x ^ x >> 31;
}

// One-to-one in i, so it orders columns or rows without ties.
INLINE u32 scramble(u64 key, u32 i) {
    u32 x = (u32(key) + i) * 0x9E3779B1u;
    x = (x ^ x >> 15 ^ u32(key >> 32)) * 0x85EBCA6Bu;
    return x ^ x >> 13;
}

// What a key's shuffle of 0..n-1 is made of.
struct Feistel {
    u32 w0;
    u32 w1;
    u32 w2;
    u32 w3;
    i32 low_bits;
    i32 high_bits;
    u32 turn;
};

INLINE Feistel feistel_of(u64 key, u32 n) {
    u64 more = derive(key, NODE_SHUFFLE);
    i32 bits = max(bit_length(n - 1), 2);
    u32 w0 = u32(key), w1 = u32(key >> 32), w2 = u32(more), w3 = u32(more >> 32);
    return {w0, w1, w2, w3, bits / 2, bits - bits / 2, __umulhi((w0 ^ w2) * 0x9E3779B1u, n)};
}

// Item i of that shuffle.
INLINE u32 permute(u64 key, u32 i, u32 n) {
    Feistel f = feistel_of(key, n);
    do {
        u32 low = i & ((1u << f.low_bits) - 1), high = i >> f.low_bits;
        high ^= (low * f.w0 + f.w1) >> (32 - f.high_bits);
        low ^= (high * f.w1 + f.w2) >> (32 - f.low_bits);
        high ^= (low * f.w2 + f.w3) >> (32 - f.high_bits);
        low ^= (high * f.w3 + f.w0) >> (32 - f.low_bits);
        i = high << f.low_bits | low;
    } while (i >= n);
    i += f.turn;
    return i < n ? i : i - n;
}

// The i of which this is the item.
INLINE u32 unpermute(u64 key, u32 item, u32 n) {
    Feistel f = feistel_of(key, n);
    item = item < f.turn ? item + n - f.turn : item - f.turn;
    do {
        u32 low = item & ((1u << f.low_bits) - 1), high = item >> f.low_bits;
        low ^= (high * f.w3 + f.w0) >> (32 - f.low_bits);
        high ^= (low * f.w2 + f.w3) >> (32 - f.high_bits);
        low ^= (high * f.w1 + f.w2) >> (32 - f.low_bits);
        high ^= (low * f.w0 + f.w1) >> (32 - f.high_bits);
        item = high << f.low_bits | low;
    } while (item >= n);
    return item;
}
