// The driver's context, stream and memory.

const int NO_DEVICE = 100, OUT_OF_MEMORY = 2;
const size_t PAGE = sysconf(_SC_PAGESIZE), MEMORY = setting("DOUBLE_MEMORY", 1LL << 32);

std::map<char*, size_t> allocations;
// A copy to the host lands only when the stream is waited for.
std::vector<std::pair<void*, std::string>> downloads;

bool is_on_device(const void* start, size_t bytes) {
  auto after = allocations.upper_bound((char*)start);
  return after != allocations.begin() && (char*)start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

API cuInit(unsigned flags) { return getenv("DOUBLE_NO_GPU") ? NO_DEVICE : flags; }
API cuDriverGetVersion(int* version) { return *version = 13000, 0; }
API cuDeviceGet(int* device, int ordinal) { return *device = ordinal; }
API cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = MEMORY, 0; }
API cuDevicePrimaryCtxRetain(void** context, int) { return *context = CONTEXT, 0; }
API cuDeviceGetDefaultMemPool(void** pool, int) { return *pool = &allocations, 0; }

API cuDeviceGetAttribute(int* value, int attribute, int) {
  const int MAJOR = 75, MINOR = 76;
  REQUIRE(attribute == MAJOR || attribute == MINOR);
  return *value = attribute == MAJOR ? 9 : 0, 0;
}

API cuMemPoolSetAttribute(void* pool, int, size_t* value) {
  REQUIRE(pool == &allocations && *value <= MEMORY);
  return 0;
}

API cuCtxPushCurrent_v2(void* context) {
  REQUIRE(context == CONTEXT);
  return contexts++, 0;
}

API cuCtxPopCurrent_v2(void**) {
  REQUIRE(contexts > 0);
  return contexts--, 0;
}

API cuStreamCreate(void** stream, unsigned) {
  IN_CONTEXT;
  return *stream = STREAM, 0;
}

#define ON_STREAM IN_CONTEXT; REQUIRE(stream == STREAM)

API cuStreamSynchronize(void* stream) {
  ON_STREAM;
  for (auto& [to, bytes] : downloads) memcpy(to, bytes.data(), bytes.size());
  return downloads.clear(), 0;
}

API cuMemGetInfo_v2(size_t* free, size_t* total) {
  IN_CONTEXT;
  return *free = MEMORY - counts["bytes"], *total = MEMORY, 0;
}

size_t in_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

// An allocation is full of NaNs and huge indices, and ends at a page that cannot be touched.
API cuMemAllocAsync(char** address, size_t bytes, void* stream) {
  ON_STREAM;
  REQUIRE(bytes > 0 && bytes % 16 == 0);
  if (counts["bytes"] + bytes > MEMORY) return OUT_OF_MEMORY;
  char* start = (char*)mmap(0, in_pages(bytes) + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, in_pages(bytes), PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
  memset(start, 0xff, in_pages(bytes));
  allocations[*address = start + in_pages(bytes) - bytes] = bytes;
  return counts["bytes"] += bytes, 0;
}

API cuMemFreeAsync(char* address, void* stream) {
  ON_STREAM;
  if (!allocations.count(address)) die("memory is freed that was not allocated");
  size_t bytes = allocations.extract(address).mapped();
  munmap(address + bytes - in_pages(bytes), in_pages(bytes) + PAGE);
  return counts["bytes"] -= bytes, 0;
}

API cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes, void* stream) {
  ON_STREAM;
  REQUIRE(is_on_device(to, bytes) && !is_on_device(from, 1));
  return memcpy(to, from, bytes), counts["uploaded"] += bytes, 0;
}

API cuMemcpyDtoHAsync_v2(void* to, char* from, size_t bytes, void* stream) {
  ON_STREAM;
  REQUIRE(is_on_device(from, bytes) && !is_on_device(to, 1));
  return downloads.emplace_back(to, std::string(from, bytes)), counts["downloaded"] += bytes, 0;
}

API cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes, void* stream) {
  ON_STREAM;
  REQUIRE(is_on_device(to, bytes) && is_on_device(from, bytes));
  return memcpy(to, from, bytes), 0;
}

API cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void* stream) {
  ON_STREAM;
  REQUIRE(is_on_device(to, bytes));
  return memset(to, value, bytes), 0;
}
