// A stand-in for the driver, NVRTC, cuSPARSE and cuBLAS, which computes on the host and refuses what
// their contracts forbid. It is one library, loaded under all four names.
//
// DOUBLE_MEMORY    the bytes that the GPU has
// DOUBLE_CUSPARSE  cuSPARSE's version, as 10000 * major + 100 * minor + patch
// DOUBLE_PRODUCTS  how many products SpGEMM's default algorithm can hold
// DOUBLE_NO_GPU    if set, the driver finds none

#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <complex>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define IN_DOUBLE
#include "shim.h"

typedef long long i64;

[[noreturn]] void die(const std::string& why) {
  fprintf(stderr, "the CUDA double stops: %s\n", why.c_str());
  abort();
}

i64 setting(const char* name, i64 otherwise) { return getenv(name) ? atoll(getenv(name)) : otherwise; }

std::recursive_mutex lock;
std::map<std::string, i64> counts;
thread_local int contexts;
void *const CONTEXT = &lock, *const STREAM = &counts;

// How often a function was called, or how many of something are alive.
extern "C" i64 double_count(const char* name) {
  std::lock_guard guard(lock);
  return counts[name];
}

#define API extern "C" int
// Starts a function that needs no context.
#define ENTER std::lock_guard guard(lock); counts[__func__]++
#define IN_CONTEXT ENTER; REQUIRE(contexts > 0)
// 1 means an invalid value to the driver, and is some failure to each library.
#define REQUIRE(condition) \
  if (!(condition)) return fprintf(stderr, "the CUDA double refuses: %s needs %s\n", __func__, #condition), 1

#include "fibres.h"
#include "driver.h"
#include "compiler.h"
#include "numbers.h"
#include "cublas.h"
#include "cusparse.h"
