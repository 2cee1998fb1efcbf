// The libraries' element types, all computed with as complex doubles.

typedef std::complex<double> Number;

enum DataType { R_32F = 0, R_64F = 1, C_32F = 4, C_64F = 5 };

size_t size_of(DataType type) { return type == R_32F ? 4 : type == C_64F ? 16 : 8; }

// An operand, which must lie within one allocation and be aligned to 16 bytes.
bool holds(const void* start, i64 count, size_t size) { return (size_t)start % 16 == 0 && is_on_device(start, count * size); }

Number get(DataType type, const void* array, i64 at = 0) {
  switch (type) {
    case R_32F: return ((float*)array)[at];
    case R_64F: return ((double*)array)[at];
    case C_32F: return ((std::complex<float>*)array)[at];
    case C_64F: return ((Number*)array)[at];
  }
  die("an element type that is not computed uniformly");
}

void put(DataType type, void* array, i64 at, Number value) {
  if (type == R_32F) ((float*)array)[at] = value.real();
  if (type == R_64F) ((double*)array)[at] = value.real();
  if (type == C_32F) ((std::complex<float>*)array)[at] = value;
  if (type == C_64F) ((Number*)array)[at] = value;
}

// A real infinity must not become NaN by way of its imaginary part.
Number times(DataType type, Number a, Number b) { return type < C_32F ? a.real() * b.real() : a * b; }

// cell = alpha * sum + beta * cell, where a beta of 0 leaves the cell unread.
void update(DataType type, void* array, i64 at, const void* alpha, Number sum, const void* beta) {
  Number old = get(type, beta) == 0.0 ? 0 : times(type, get(type, beta), get(type, array, at));
  put(type, array, at, times(type, get(type, alpha), sum) + old);
}

// Each library's handle is the stream that it was given.
int create_handle(void*** handle) {
  IN_CONTEXT;
  return *handle = new void*(), 0;
}

#define WITH_HANDLE IN_CONTEXT; REQUIRE(*handle == STREAM && !is_on_device(alpha, 1) && !is_on_device(beta, 1))
