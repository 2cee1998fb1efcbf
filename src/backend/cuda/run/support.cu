// Kernels that every plan may need. An index array comes with the size of its integers, and a
// size of 0 stands for an array of zeros.

#define EACH(at, count) for (u64 at = blockIdx.x * 256ULL + threadIdx.x; at < (count); at += gridDim.x * 256ULL)

FN u64 load(const void* array, u64 size, u64 at) {
  switch (size) {
    case 0: return 0;
    case 1: return ((const u8*)array)[at];
    case 2: return ((const u16*)array)[at];
    case 4: return ((const u32*)array)[at];
    default: return ((const u64*)array)[at];
  }
}

FN void store(void* array, u64 size, u64 at, u64 value) {
  switch (size) {
    case 1: ((u8*)array)[at] = (u8)value; break;
    case 2: ((u16*)array)[at] = (u16)value; break;
    case 4: ((u32*)array)[at] = (u32)value; break;
    default: ((u64*)array)[at] = value;
  }
}

// Repeats 16 bytes.
KERNEL fill(u64* words, u64 count, u64 low, u64 high) {
  EACH(at, count) words[at] = at % 2 ? high : low;
}

// Without places it copies in order. Integers change their width on the way.
KERNEL gather(void* to, u64 to_size, const void* from, u64 from_size, const u64* places, u64 count) {
  EACH(at, count) {
    u64 place = places ? places[at] : at;
    if (to_size == 16) {
      ((u64*)to)[2 * at] = ((const u64*)from)[2 * place];
      ((u64*)to)[2 * at + 1] = ((const u64*)from)[2 * place + 1];
    } else {
      store(to, to_size, at, load(from, from_size, place));
    }
  }
}

// Describes an array of bools, or of floats of `size` bytes, in the words that `guards.rs` lists.
KERNEL summarize(u64* summary, const void* values, u64 size, u64 count) {
  i64 true_count = 0, above = 0, below = 0;
  EACH(at, count) {
    if (size == 1) {
      true_count += ((const u8*)values)[at] != 0;
      continue;
    }
    f64 value = size == 4 ? ((const f32*)values)[at] : ((const f64*)values)[at];
    i64 exponent = (i64)(sg::reinterpret<u64>(value) >> 52 & 0x7ff) - 1023;
    if (exponent == 1024) summary[value != value ? 0 : 1] = 1;
    else if (value != 0) above = sg::max(above, exponent + 1), below = sg::max(below, -exponent);
  }
  true_count = sg::reduce<255, 255, sg::Sum>(true_count);
  above = sg::reduce<255, 255, sg::Max>(above);
  below = sg::reduce<255, 255, sg::Max>(below);
  if (threadIdx.x != 0) return;
  i64* words = (i64*)summary;
  if (true_count) sg::fold_into(sg::Sum(), &words[2], true_count);
  if (above > words[3]) sg::fold_into(sg::Max(), &words[3], above);
  if (below > words[4]) sg::fold_into(sg::Max(), &words[4], below);
}

// Each block sums what comes before each of its 2,048 places, of `count + 1` in all.
KERNEL scan_tiles(u64* sums, u64* totals, const u64* items, u64 count) {
  __shared__ u64 warps[8];
  u64 first = (blockIdx.x * 256ULL + threadIdx.x) * 8, own = 0, before = 0;
  for (u64 at = first; at < first + 8 && at < count; at++) own += items[at];
  for (u32 bit = 1; bit < 32; bit *= 2) {
    u64 other = sg::exchange(~0u, own, bit);
    if (threadIdx.x & bit) before += other;
    own += other;
  }
  if (sg::leads<31>()) warps[threadIdx.x / 32] = own;
  __syncthreads();
  for (u32 warp = 0; warp < threadIdx.x / 32; warp++) before += warps[warp];
  for (u64 at = first; at < first + 8 && at <= count; at++) {
    sums[at] = before;
    if (at < count) before += items[at];
  }
  if (threadIdx.x == 255) totals[blockIdx.x] = before;
}

KERNEL scan_join(u64* sums, const u64* bases, u64 count) {
  EACH(at, count) sums[at] += bases[at / 2048];
}

// One pass of a stable radix sort, with a warp for each tile of 2,048 keys. Without `sorted` it counts
// each digit in each tile. With it, `table` has the sums of those counts, and the keys move.
KERNEL sort_pass(u64* table, u64* sorted, u64* moved, const u64* keys, const u64* order, u64 count, u64 shift) {
  __shared__ u64 places[8][256];
  u64* next = places[threadIdx.x / 32];
  u64 tile = blockIdx.x * 8ULL + threadIdx.x / 32, tiles = (count + 2047) / 2048;
  u32 lane = threadIdx.x & 31;
  if (tile >= tiles) return;
  for (u32 digit = lane; digit < 256; digit += 32) next[digit] = sorted ? table[digit * tiles + tile] : 0;
  __syncwarp(~0u);
  for (u64 first = tile * 2048; first < count && first < (tile + 1) * 2048; first += 32) {
    u64 at = first + lane, key = at < count ? keys[at] : 0;
    u32 digit = at < count ? key >> shift & 255 : 256, alike = __match_any_sync(~0u, digit);
    u64 place = next[digit & 255] + __popc(alike & ((1u << lane) - 1));
    __syncwarp(~0u);
    if (at < count) {
      if (alike >> lane == 1) next[digit] = place + 1;
      if (sorted) sorted[place] = key, moved[place] = order ? order[at] : at;
    }
    __syncwarp(~0u);
  }
  if (!sorted)
    for (u32 digit = lane; digit < 256; digit += 32) table[digit * tiles + tile] = next[digit];
}

KERNEL mark_changes(u64* marks, const void* column, u64 size, u64 count) {
  EACH(at, count) if (at == 0 || load(column, size, at) != load(column, size, at - 1)) marks[at] = 1;
}

// From the sums of the marks: where each run starts, and which run each entry is in.
KERNEL find_runs(u64* starts, u64* runs, const u64* sums, u64 count) {
  EACH(at, count + 1) {
    if (at == count || sums[at + 1] != sums[at]) starts[sums[at]] = at;
    if (at < count) runs[at] = sums[at + 1] - 1;
  }
}

// The cell of a dense level that each entry is under.
KERNEL locate(u64* cells, const void* parents, u64 parent_size, const void* column, u64 size, u64 extent, u64 count) {
  EACH(at, count) cells[at] = load(parents, parent_size, at) * extent + load(column, size, at);
}

// Where the children of each of `cells` parents start, given each child's parent in ascending order.
KERNEL find_bounds(void* bounds, u64 bound_size, u64 cells, const void* parents, u64 parent_size, u64 count) {
  EACH(cell, cells + 1) {
    u64 low = 0;
    for (u64 high = count; low < high;) {
      u64 middle = (low + high) / 2;
      if (load(parents, parent_size, middle) < cell) low = middle + 1;
      else high = middle;
    }
    store(bounds, bound_size, cell, low);
  }
}
