// What Warp's generated code expects before it.
#pragma once

#define SMEMCHECK_KERNEL static inline void
#define WP_ENABLE_SMEM_SPILLING()
#define __debugbreak() __brkpt()

// A kernel that does not cooperate is built once for all block sizes.
#define builtin_block_dim() (SMEMCHECK_WATCHED ? WP_TILE_BLOCK_DIM : (int)smemcheck_port.block_size)
