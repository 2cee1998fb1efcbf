// Runs a kernel's blocks one at a time, with a fibre for each thread.
//
// A thread runs until it must wait for others, and launches take threads and blocks in different
// orders, so that a missing barrier shows in some of them.

Dimension threadIdx, blockIdx, gridDim;

namespace fibres {

const unsigned THREADS = 256, STACK = 256 << 10;

struct Fibre {
  jmp_buf place;
  enum { READY, WAITING, DONE } state;
  Meeting kind;
  unsigned mask, value, bit, answer;
};

Fibre all[THREADS];
jmp_buf scheduler;
void (*kernel)(void**);
void** arguments;
unsigned at_barrier;

void park() {
  if (!_setjmp(all[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void work() {
  for (;;) {
    park();
    kernel(arguments);
    all[threadIdx.x].state = Fibre::DONE;
  }
}

void create() {
  static ucontext_t contexts[THREADS];
  for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
    ucontext_t* context = &contexts[threadIdx.x];
    getcontext(context);
    context->uc_stack = {malloc(STACK), 0, STACK};
    makecontext(context, work, 0);
    if (!_setjmp(scheduler)) setcontext(context);
  }
}

// Answers the lanes in a mask, if they have all arrived.
void release_warp(Fibre* warp, unsigned mask, Meeting kind) {
  auto each = [&](auto visit) {
    for (unsigned rest = mask; rest; rest &= rest - 1) visit(__builtin_ctz(rest));
  };
  unsigned arrived = 0, votes = 0;
  each([&](int lane) {
    arrived |= unsigned(warp[lane].state == Fibre::WAITING && warp[lane].mask == mask && warp[lane].kind == kind) << lane;
    votes |= unsigned(warp[lane].value != 0) << lane;
  });
  if (arrived != mask) return;
  each([&](int lane) {
    Fibre& own = warp[lane];
    own.state = Fibre::READY;
    own.answer = kind == BALLOT ? votes : 0;
    if (kind == SHUFFLE && !(mask >> (lane ^ own.bit) & 1)) die("a shuffle reads a lane outside its mask");
    if (kind == SHUFFLE) own.answer = warp[lane ^ own.bit].value;
    if (kind == MATCH) each([&](int other) { own.answer |= unsigned(warp[other].value == own.value) << other; });
  });
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(all[thread].place, 1);
}

void launch(void (*entry)(void**), unsigned blocks, void** given) {
  static unsigned launches;
  if (launches++ == 0) create();
  // Forwards, backwards or scattered.
  const unsigned orders[] = {0, 255, 0xa5}, flip = orders[launches % 3];
  kernel = entry, arguments = given, gridDim.x = blocks;
  for (unsigned block = 0; block < blocks; block++) {
    blockIdx.x = launches % 2 ? block : blocks - 1 - block;
    for (Fibre& fibre : all) fibre.state = Fibre::READY;
    for (bool moved = true; moved;) {
      moved = false;
      for (unsigned turn = 0; turn < THREADS; turn++)
        if (all[turn ^ flip].state == Fibre::READY) resume(turn ^ flip), moved = true;
    }
    for (Fibre& fibre : all)
      if (fibre.state != Fibre::DONE) die("a thread waits for others that never come");
  }
}

}  // namespace fibres

unsigned meet(Meeting kind, unsigned mask, unsigned value, unsigned bit) {
  using namespace fibres;
  Fibre& own = all[threadIdx.x];
  own.state = Fibre::WAITING, own.kind = kind, own.mask = mask, own.value = value, own.bit = bit;
  if (kind != SYNC_BLOCK) {
    if (!(mask >> threadIdx.x % 32 & 1)) die("a lane is not in its own mask");
    release_warp(all + threadIdx.x / 32 * 32, mask, kind);
  } else if (++at_barrier == THREADS) {
    bool any = std::any_of(all, all + THREADS, [](Fibre& fibre) { return fibre.value; });
    for (Fibre& fibre : all) fibre.state = Fibre::READY, fibre.answer = any;
    at_barrier = 0;
  }
  park();
  return own.answer;
}
