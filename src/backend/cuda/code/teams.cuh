// How threads work together.
//
// A team is the threads of a block whose numbers differ only in some bits, and goes by the mask of
// those bits: 0 is a thread, 31 a warp and 255 the block. Its threads take the same branches and hold
// the same values, until a loop divides it into smaller teams. None but the block spans warps.

namespace sg {

template <u32 BITS> FN bool leads() { return (threadIdx.x & BITS) == 0; }

// Which of the teams that these adjacent bits tell apart this thread is in.
template <u32 BITS> FN i64 way() { return (threadIdx.x & BITS) / (BITS ? BITS & -BITS : 1); }

// The lanes of this thread's warp that are in its team.
template <u32 TEAM> FN u32 lanes() {
  u32 first = 1;
  for (u32 bit = 1; bit < 32; bit *= 2)
    if (TEAM & bit) first |= first << bit;
  return first << (threadIdx.x & 31 & ~TEAM);
}

// Makes what each thread of a team has written visible to the others.
template <u32 TEAM> FN void sync() {
  if (TEAM > 31) __syncthreads();
  else if (TEAM) __syncwarp(lanes<TEAM>());
}

template <class T> struct Words { u32 words[(sizeof(T) + 3) / 4]; };

template <class T> FN T exchange(u32 lanes, T value, u32 bit) {
  Words<T> all = {};
  memcpy(&all, &value, sizeof value);
  for (u32& word : all.words) word = __shfl_xor_sync(lanes, word, bit);
  return reinterpret<T>(all);
}

FN void* cell_for_each_thread() {
  __shared__ c128 cells[256];
  return cells;
}

// Folds the values of the threads that BITS tell apart. Each of them gets the same total.
template <u32 TEAM, u32 BITS, class Fold, class T> FN T reduce(T value) {
#pragma unroll
  for (u32 bit = 1; bit < 32; bit *= 2)
    if (BITS & bit) value = Fold::of(value, exchange(lanes<TEAM>(), value, bit));
  if (BITS > 31) {
    T* cells = (T*)cell_for_each_thread();
    cells[threadIdx.x] = value;
    __syncthreads();
    value = cells[threadIdx.x & 31];
    for (u32 warp = 1; warp < 8; warp++) value = Fold::of(value, cells[32 * warp + (threadIdx.x & 31)]);
    __syncthreads();
  }
  return value;
}

// Reads what another block wrote, past this one's cache.
template <class T> FN T fresh(const T* cell) {
  T value;
  for (u32 byte = 0; byte < sizeof(T); byte++) ((u8*)&value)[byte] = ((const volatile u8*)cell)[byte];
  return value;
}

// A total over the whole grid: each block leaves its share, and the last to finish folds them in order.
// The scratch has a counter in its first cell, and then a cell for each total and block.
template <class T> FN T* share(c128* scratch, u32 total, u32 block) { return (T*)(scratch + 1 + total * gridDim.x + block); }

template <class Fold, class T> FN void leave_share(c128* scratch, u32 total, T value) {
  value = reduce<255, 255, Fold>(value);
  if (leads<255>()) *share<T>(scratch, total, blockIdx.x) = value;
}

FN bool is_last_block(c128* scratch) {
  __threadfence();
  bool is_last = __syncthreads_or(leads<255>() && atomicInc((u32*)scratch, gridDim.x - 1) == gridDim.x - 1);
  __threadfence();
  return is_last;
}

template <class Fold, class T> FN T fold_shares(c128* scratch, u32 total, T value) {
  for (u32 block = threadIdx.x; block < gridDim.x; block += 256) value = Fold::of(value, fresh(share<T>(scratch, total, block)));
  return reduce<255, 255, Fold>(value);
}

// Folds a value into a cell that other threads fold into too.
template <class Fold, class T> FN void fold_into(Fold, T* cell, T value) {
  if constexpr (sizeof(T) == 16) {
    // No atomic operation is this wide on every GPU. Each cell has one of these locks.
    static u32 locks[1024];
    u32* lock = locks + (u64)cell / 16 % 1024;
    for (bool done = false; !done;) {
      if ((done = atomicCAS(lock, 0u, 1u) == 0)) {
        __threadfence();
        *cell = Fold::of(fresh(cell), value);
        __threadfence();
        atomicCAS(lock, 1u, 0u);
      }
    }
  } else {
    // Arrays are padded, so the word around a cell is in bounds.
    u64 *word = (u64*)((u64)cell & ~7ULL), shift = (u64)cell % 8 * 8, mask = ~0ULL >> (64 - 8 * sizeof(T)) << shift;
    for (u64 old = *(volatile u64*)word;;) {
      T folded = Fold::of(reinterpret<T>(old >> shift), value);
      u64 bits = 0;
      memcpy(&bits, &folded, sizeof folded);
      u64 wanted = (old & ~mask) | bits << shift, found = wanted == old ? old : atomicCAS(word, old, wanted);
      if (found == old) return;
      old = found;
    }
  }
}
// This `atomicAdd` flushes subnormal numbers to zero, which only an addend this small can show.
FN void fold_into(Sum, f32* cell, f32 value) {
  if (abs(value) < 1e-30f) fold_into<Sum, f32>(Sum(), cell, value);
  else atomicAdd(cell, value);
}
FN void fold_into(Sum, f64* cell, f64 value) { atomicAdd(cell, value); }
FN void fold_into(Sum, i32* cell, i32 value) { atomicAdd((u32*)cell, (u32)value); }
FN void fold_into(Sum, i64* cell, i64 value) { atomicAdd((u64*)cell, (u64)value); }
template <class T> FN void fold_into(Sum, complex<T>* cell, complex<T> value) {
  fold_into(Sum(), &cell->re, value.re);
  fold_into(Sum(), &cell->im, value.im);
}

// Has the whole block visit each row that is longer than `longest`. The first `hunters` blocks take
// the rows in rotation, so that a run of long ones is spread over them.
template <class P, class Visit>
FN void each_long_row(const P* positions, i64 start, i64 end, i64 longest, i64 hunters, Visit visit) {
  __shared__ u32 found[8];
  if (blockIdx.x >= hunters) return;
  for (i64 first = start + blockIdx.x; first < end; first += 256 * hunters) {
    i64 row = first + threadIdx.x * hunters;
    u32 in_warp = __ballot_sync(~0u, row < end && (i64)(positions[row + 1] - positions[row]) > longest);
    if (leads<31>()) found[threadIdx.x / 32] = in_warp;
    __syncthreads();
    for (u32 warp = 0; warp < 8; warp++)
      for (u32 rest = found[warp]; rest; rest &= rest - 1) visit(first + (32 * warp + __ffs(rest) - 1) * hunters);
    __syncthreads();
  }
}

template <class T, int RANK> struct Entry { bool is_kept; T value; i64 coordinates[RANK]; };

// Gives each thread that has an entry the next place, in the order of the threads.
template <u32 TEAM> FN i64 claim(bool has_entry, i64& next) {
  u32 team = lanes<TEAM>(), own = 1u << (threadIdx.x & 31);
  u32 claims = TEAM ? __ballot_sync(team, has_entry) & team : has_entry ? own : 0;
  i64 place = next + __popc(claims & (own - 1));
  next += __popc(claims);
  return place;
}

// Folds each run of sorted entries into one value.
template <class Fold, class Total, class T> FN void fold_runs(T* folded, const T* values, const u64* starts, i64 runs) {
  for (i64 run = blockIdx.x * 256LL + threadIdx.x; run < runs; run += gridDim.x * 256LL) {
    Total total = cast<Total>(values[starts[run]]);
    for (u64 entry = starts[run] + 1; entry < starts[run + 1]; entry++) total = Fold::of(total, cast<Total>(values[entry]));
    folded[run] = cast<T>(total);
  }
}

// Finishes a sampled product, since cuSPARSE uses only the pattern of its sparse operand.
template <bool MASKS, class T> FN void weigh(T* samples, const T* weights, i64 count) {
  for (i64 cell = blockIdx.x * 256LL + threadIdx.x; cell < count; cell += gridDim.x * 256LL)
    samples[cell] = !cast<bool>(weights[cell]) ? T() : MASKS ? samples[cell] : mul(samples[cell], weights[cell]);
}

}  // namespace sg
