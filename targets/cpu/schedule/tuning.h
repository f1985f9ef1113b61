// Every tuning constant of the CPU schedulers, with the harm of setting it too high or too low.
#ifndef IRC_TARGETS_CPU_SCHEDULE_TUNING_H
#define IRC_TARGETS_CPU_SCHEDULE_TUNING_H

enum {
  // Estimated cycles of work that make a barrier worth its cost, and then each thread worth its
  // part in it. Lower: small kernels pay more for the hand-over than they gain. Higher: cores sit
  // idle.
  IRC_CPU_CYCLES_TO_SHARE = 6000,
  IRC_CPU_CYCLES_PER_THREAD = 750,
  // The cycles that all the threads may lose between them while the last task ends, and the fewest
  // in a task. Lower: time goes on claiming tasks. Higher: a slow core holds the rest up.
  IRC_CPU_IDLE_CYCLES = 40000,
  IRC_CPU_SHORTEST_TASK = 2000,
  IRC_CPU_MOST_TASKS_PER_THREAD = 16,
  // Where the number of rows varies, the elements of a row that is never shared among tasks. Lower:
  // its loops lose their constant bounds. Higher: a few long rows leave threads idle.
  IRC_CPU_LONGEST_WHOLE_ROW = 4096,

  // Terms that one accumulator lane adds before it starts afresh. Higher: long sums lose accuracy.
  // Lower: more passes over the partial sums.
  IRC_CPU_SUM_BLOCK = 2048,
  // Vectors in flight in a loop. Lower: chains of dependent ops stall. Higher: registers spill.
  IRC_CPU_UNROLL = 4,
  IRC_CPU_LONG_CHAIN_UNROLL = 8,

  // The most sums that a tile of few rows is given, to take turns among. Lower: each multiply-add
  // waits for the last. Higher: registers spill.
  IRC_CPU_SUMS_IN_FLIGHT = 8,
  // Tiles of one task from which compact weights are decoded into scratch memory first. Lower: the
  // trip through memory costs more than it saves. Higher: each tile decodes them again.
  IRC_CPU_TILES_THAT_SHARE_DECODING = 3,
  // Rows up to which a product is planned as bound by memory. Lower: they read their weights more
  // slowly. Higher: their wide tiles spill.
  IRC_CPU_FEW_ROWS = 2,
  // Floats times unsigned codes that are summed before the codes' zero is taken off. Higher: the
  // two cancel, and lose accuracy. Lower: more time goes on scaling.
  IRC_CPU_LONGEST_UNCENTRED_SUM = 128,
  // Vectors in a tile of so few rows of quantised weights, each a stream of its own. Lower:
  // the arithmetic falls behind. Higher: memory gives less.
  IRC_CPU_WEIGHT_STREAMS = 2,
  // Bytes by which a single tile prefetches its quantised weights, over all its streams. Lower: it
  // waits for memory. Higher: they are pushed out of L1 before their turn.
  IRC_CPU_WEIGHTS_READ_AHEAD = 4096,
  // The same for floats, into L2. Higher: each thread fetches more that is its neighbour's.
  IRC_CPU_STREAM_READ_AHEAD = 8192,
  // The fewest cycles for a task of narrow panels. Lower: time goes on claiming tasks. Higher: a
  // small product is not shared evenly.
  IRC_CPU_CYCLES_PER_PANEL_TASK = 4000,

  // A block of packed weights takes this fraction of L2, as the next block and the other operand
  // must fit too. Larger blocks are evicted while in use; smaller ones spill accumulators more
  // often.
  IRC_CPU_L2_PER_BLOCK = 4,
  // The fewest rows of a product that a thread takes through all the weights. Lower: the weights
  // cannot be read fast enough. Higher: threads share rows, and fetch them from each other's
  // caches.
  IRC_CPU_ROWS_PER_OWNER = 40,
  // The blocks of weights that a thread should have, and the least depth to cut them to. Higher, or
  // shallower: more passes over the partial sums. Lower: it waits longer for the first, and
  // prefetches more past the last.
  IRC_CPU_BLOCKS_PER_THREAD = 8,
  IRC_CPU_SHALLOWEST_BLOCK = 128,
  // Rows of a register tile whose addresses are computed one by one. Higher: they spill from the
  // general registers. Lower: narrow tiles starve the FMA units.
  IRC_CPU_MOST_POINTER_ROWS = 8,
  IRC_CPU_MOST_TILE_ROWS = 14,
  // Rows and vectors of a tile that scales its sums block by block. Higher: its two sets of sums
  // spill. Lower: it waits for loads.
  IRC_CPU_MOST_BLOCK_ROWS = 4,
  IRC_CPU_BLOCK_VECTORS = 3,
  IRC_CPU_MOST_TILE_VECTORS = 8,
  // An epilogue up to this cost is written out for every row of a tile. Higher: slow compiling, and
  // code that falls out of the instruction cache. Lower: tiles take a trip through the stack.
  IRC_CPU_INLINE_EPILOGUE = 10,

  // What one thread reads from memory, and how many threads it takes to use up the bandwidth. They
  // weigh Winograd's larger weights. Higher: it is chosen for layers that then wait for memory.
  // Lower: it is passed over where it would gain.
  IRC_CPU_MEMORY_BYTES_PER_CYCLE = 4,
  IRC_CPU_THREADS_THAT_FILL_MEMORY = 8,
  // Patches that share one pass over Winograd's weights. Lower: the weights cannot be read fast
  // enough. Higher: the transformed patches fall out of L2.
  IRC_CPU_WINOGRAD_PATCHES = 24,
  // The fewest channels for Winograd. Lower: the transforms cost more than the products save.
  IRC_CPU_WINOGRAD_CHANNELS = 16,

  // The side of a block that is transposed in scratch memory, and the sides of one that comes from
  // main memory.
  // Higher: the block falls out of cache. Lower: memory is read and written in short runs.
  IRC_CPU_TRANSPOSE_BLOCK = 64,
  IRC_CPU_STREAMED_READ_RUN = 1024,
  IRC_CPU_STREAMED_WRITE_RUN = 64,

  // Bytes by which such a block's reads are prefetched. Higher: its runs, which often share a set,
  // push each other out of the cache. Lower: the reads wait.
  IRC_CPU_STREAMED_READ_AHEAD = 256,

  // Vectors in the longest line that is sorted by ranks. Higher: its square of comparisons costs
  // more than a radix sort. Lower: a radix sort does not repay its buckets.
  IRC_CPU_LONGEST_RANK_SORT = 32,
  // A longer line would take too much of each thread's memory.
  IRC_CPU_LONGEST_RADIX_SORT = 1 << 21,

  // Keys and queries that attention holds at once. Higher: they fall out of cache. Lower: keys are
  // packed more often, and the running sums rescaled more often.
  IRC_CPU_ATTENTION_KEYS = 320,
  IRC_CPU_ATTENTION_ROWS = 320,
  // The rows that are worth a task of their own. Higher: the keys are split instead, at the cost of
  // a second launch. Lower: more tasks read and pack the same keys.
  IRC_CPU_ATTENTION_FEWEST_ROWS = 32,
  // The most rows that read keys and values in place. Higher: each tile of rows widens and sums
  // across them again. Lower: packing costs more than it saves.
  IRC_CPU_ATTENTION_FEW_ROWS = 12,
  // A block of such keys. Higher: its values leave L1 between passes, and more of a short cache is
  // read with no prefetching. Lower: the running sums are rescaled more often.
  IRC_CPU_ATTENTION_KEYS_IN_PLACE = 64,
};

#endif
