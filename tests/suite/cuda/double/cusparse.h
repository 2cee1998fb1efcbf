// cuSPARSE's generic interface. Besides what the manual forbids, it refuses what some release gets wrong.

const i64 VERSION = setting("DOUBLE_CUSPARSE", 120802);
const int INDEX_32 = 2, INDEX_64 = 3, COLUMN_MAJOR = 1, ROW_MAJOR = 2, INSUFFICIENT_RESOURCES = 11;

struct Dense {
  i64 rows, columns, step;
  void* values;
  DataType type;
  int order;

  i64 place(i64 row, i64 column) const { return order == ROW_MAJOR ? row * step + column : column * step + row; }
  Number at(int op, i64 row, i64 column) const { return get(type, values, op ? place(column, row) : place(row, column)); }
  bool is(int op, i64 height, i64 breadth, DataType wanted) const {
    return op <= 1 && rows == (op ? breadth : height) && columns == (op ? height : breadth) && type == wanted &&
           holds(values, place(rows - 1, columns - 1) + 1, size_of(type));
  }
};

enum Format { COO, CSR, CSC, BSR };
const char* const FORMATS[] = {"coo", "csr", "csc", "bsr"};

struct Cell { i64 row, column, place; };

struct Sparse {
  Format format;
  // In blocks, for BSR.
  i64 rows, columns, stored;
  void *outer, *inner, *values;
  int index;
  DataType type;
  i64 side = 1;
  int order = ROW_MAJOR;
  // What bufferSize last asked for, and the pattern that was preprocessed.
  size_t asked = 0, preprocessed = 0;

  size_t width() const { return index == INDEX_32 ? 4 : 8; }
  i64 read(void* array, i64 at) const { return index == INDEX_32 ? ((int*)array)[at] : ((i64*)array)[at]; }
  void write(void* array, i64 at, i64 value) const { index == INDEX_32 ? ((int*)array)[at] = value : ((i64*)array)[at] = value; }

  // Lists the cells, if the matrix is not empty, and is in bounds, sorted and free of repeats.
  int list(std::vector<Cell>& cells) const {
    const i64 fibres = format == CSC ? columns : rows, length = format == CSC ? rows : columns;
    REQUIRE(rows > 0 && columns > 0 && stored > 0);
    REQUIRE(holds(outer, format == COO ? stored : fibres + 1, width()) && holds(inner, stored, width()));
    REQUIRE(holds(values, stored * side * side, size_of(type)));
    REQUIRE(format == COO || (read(outer, 0) == 0 && read(outer, fibres) == stored));
    std::pair<i64, i64> last = {0, -1};
    for (i64 at = 0, fibre = 0; at < stored; at++) {
      if (format == COO) fibre = read(outer, at);
      else while (read(outer, fibre + 1) <= at) fibre++;
      std::pair<i64, i64> now = {fibre, read(inner, at)};
      REQUIRE(now > last && fibre < fibres && now.second >= 0 && now.second < length);
      auto [row, column] = last = now;
      if (format == CSC) std::swap(row, column);
      for (i64 cell = 0; cell < side * side; cell++) {
        i64 down = order == ROW_MAJOR ? cell / side : cell % side, across = order == ROW_MAJOR ? cell % side : cell / side;
        cells.push_back({row * side + down, column * side + across, at * side * side + cell});
      }
    }
    return 0;
  }
};

API cusparseGetProperty(int part, int* value) { return *value = part == 0 ? VERSION / 10000 : part == 1 ? VERSION / 100 % 100 : VERSION % 100, 0; }
API cusparseCreate(void*** handle) { return create_handle(handle); }
API cusparseSetStream(void** handle, void* stream) { return *handle = stream, 0; }

template <class T> int describe(T** descriptor, T value) {
  ENTER;
  return *descriptor = new T(value), counts["descriptors"]++, 0;
}

template <class T> int destroy(T* descriptor) {
  ENTER;
  return delete descriptor, counts["descriptors"]--, 0;
}

int create(Sparse** descriptor, Sparse matrix, int outer_index, int base) {
  REQUIRE(outer_index == matrix.index && (matrix.index == INDEX_32 || matrix.index == INDEX_64) && base == 0);
  REQUIRE(matrix.stored <= (double)matrix.rows * matrix.columns);
  return describe(descriptor, matrix);
}

#define CREATE(name, format) \
  API name(Sparse** made, i64 rows, i64 columns, i64 stored, void* outer, void* inner, void* values, int outer_index, int index, int base, DataType type) { \
    return create(made, {format, rows, columns, stored, outer, inner, values, index, type}, outer_index, base); \
  }
CREATE(cusparseCreateCsr, CSR) CREATE(cusparseCreateCsc, CSC)

API cusparseCreateCoo(Sparse** made, i64 rows, i64 columns, i64 stored, void* outer, void* inner, void* values, int index, int base, DataType type) {
  return create(made, {COO, rows, columns, stored, outer, inner, values, index, type}, index, base);
}

API cusparseCreateBsr(Sparse** made, i64 rows, i64 columns, i64 stored, i64 height, i64 breadth, void* outer, void* inner, void* values,
                      int outer_index, int index, int base, DataType type, int order) {
  REQUIRE(height == breadth && height > 1);
  return create(made, {BSR, rows, columns, stored, outer, inner, values, index, type, height, order}, outer_index, base);
}

API cusparseCreateDnMat(Dense** made, i64 rows, i64 columns, i64 step, void* values, DataType type, int order) {
  REQUIRE(rows > 0 && columns > 0 && step >= (order == ROW_MAJOR ? columns : rows));
  return describe(made, Dense{rows, columns, step, values, type, order});
}

API cusparseCreateDnVec(Dense** made, i64 size, void* values, DataType type) { return cusparseCreateDnMat(made, size, 1, 1, values, type, ROW_MAJOR); }
API cusparseDestroySpMat(Sparse* matrix) { return destroy(matrix); }
API cusparseDestroyDnMat(Dense* matrix) { return destroy(matrix); }
API cusparseDestroyDnVec(Dense* vector) { return destroy(vector); }
API cusparseSpMatSetValues(Sparse* matrix, void* values) { return matrix->values = values, 0; }
API cusparseDnMatSetValues(Dense* matrix, void* values) { return matrix->values = values, 0; }
API cusparseDnVecSetValues(Dense* vector, void* values) { return vector->values = values, 0; }
API cusparseCsrSetPointers(Sparse* matrix, void* outer, void* inner, void* values) { return matrix->outer = outer, matrix->inner = inner, matrix->values = values, 0; }
API cusparseSpMatGetSize(Sparse* matrix, i64* rows, i64* columns, i64* stored) { return *rows = matrix->rows, *columns = matrix->columns, *stored = matrix->stored, 0; }

enum Phase { SIZE, PREPROCESS, EXECUTE };

// A buffer must be as large as was asked. Once preprocessed, it belongs to one descriptor and one pattern.
int use_buffer(Phase phase, Sparse* matrix, const std::vector<Cell>& cells, void* buffer) {
  if (phase == SIZE) return *(size_t*)buffer = matrix->asked = 16 + matrix->stored, 0;
  REQUIRE(matrix->asked > 0 && holds(buffer, matrix->asked, 1));
  size_t pattern = (size_t)matrix;
  for (auto& cell : cells) pattern = pattern * 1000003 + cell.row * 8191 + cell.column;
  if (phase == PREPROCESS) *(size_t*)buffer = matrix->preprocessed = pattern;
  REQUIRE(!matrix->preprocessed || (matrix->preprocessed == pattern && *(size_t*)buffer == pattern));
  return 0;
}

// Like the real kernels, it multiplies stored zeros and padding too.
int multiply(Phase phase, int op, int b_op, void* alpha, Sparse* a, Dense* b, void* beta, Dense* c, DataType type, void* buffer) {
  const i64 rows = (op ? a->columns : a->rows) * a->side, inner = (op ? a->rows : a->columns) * a->side, width = c->columns;
  std::vector<Cell> cells;
  REQUIRE(op <= (a->format != BSR) && a->type == type && b->is(b_op, inner, width, type) && c->is(0, rows, width, type));
  REQUIRE(b->order == c->order && b->values != c->values && a->list(cells) == 0 && use_buffer(phase, a, cells, buffer) == 0);
  if (phase != EXECUTE) return 0;
  std::vector<Number> sums(rows * width);
  for (auto [row, column, place] : cells)
    for (i64 k = 0; k < width; k++) sums[(op ? column : row) * width + k] += times(type, get(type, a->values, place), b->at(b_op, op ? row : column, k));
  for (i64 at = 0; at < rows * width; at++) update(type, c->values, c->place(at / width, at % width), alpha, sums[at], beta);
  return counts[FORMATS[a->format]]++, counts["with beta"] += get(type, beta) != 0.0, 0;
}

bool has_spmv(int op, Sparse* a) { return (a->format != BSR || VERSION >= 120603) && ((a->format == CSC) == op || VERSION >= 120802); }

int spmv(Phase phase, int op, void* alpha, Sparse* a, Dense* x, void* beta, Dense* y, DataType type, int algorithm, void* buffer) {
  const Format formats[] = {a->format, COO, CSR, CSR, COO};
  REQUIRE(algorithm < 5 && formats[algorithm] == (algorithm && a->format == CSC ? CSR : a->format));
  REQUIRE(has_spmv(op, a));
  return multiply(phase, op, 0, alpha, a, x, beta, y, type, buffer);
}

int spmm(Phase phase, int op, int b_op, void* alpha, Sparse* a, Dense* b, void* beta, Dense* c, DataType type, int algorithm, void* buffer) {
  const int for_row_major[] = {5, 6, 6, 14};
  REQUIRE(algorithm == for_row_major[a->format] && c->order == ROW_MAJOR && a->order == ROW_MAJOR && c->columns <= 1048560);
  // With one column it may call SpMV.
  REQUIRE(c->columns > 1 || has_spmv(op, a));
  return multiply(phase, op, b_op, alpha, a, b, beta, c, type, buffer);
}

// The old values multiply nothing, but a NaN among them may stay.
int sddmm(Phase phase, int op, int b_op, void* alpha, Dense* a, Dense* b, void* beta, Sparse* c, DataType type, int algorithm, void* buffer) {
  const i64 inner = op ? a->rows : a->columns;
  std::vector<Cell> cells;
  REQUIRE(c->format == CSR || (c->format == BSR && c->side <= 128 && (c->side & (c->side - 1)) == 0));
  REQUIRE(algorithm == 0 && c->type == type && a->is(op, c->rows * c->side, inner, type) && b->is(b_op, inner, c->columns * c->side, type));
  REQUIRE(c->list(cells) == 0 && use_buffer(phase, c, cells, buffer) == 0);
  if (phase != EXECUTE) return 0;
  for (auto [row, column, place] : cells) {
    Number sum = 0;
    for (i64 k = 0; k < inner; k++) sum += times(type, a->at(op, row, k), b->at(b_op, k, column));
    put(type, c->values, place, times(type, get(type, alpha), sum) + times(type, get(type, beta), get(type, c->values, place)));
  }
  return 0;
}

#define PHASE(name, phase, function, parameters, ...) API name parameters { WITH_HANDLE; return function(phase, __VA_ARGS__); }
#define PHASES(name, ...) PHASE(name##_bufferSize, SIZE, __VA_ARGS__) PHASE(name##_preprocess, PREPROCESS, __VA_ARGS__) PHASE(name, EXECUTE, __VA_ARGS__)
PHASES(cusparseSpMV, spmv, (void** handle, int op, void* alpha, Sparse* a, Dense* x, void* beta, Dense* y, DataType type, int algorithm, void* buffer),
       op, alpha, a, x, beta, y, type, algorithm, buffer)
PHASES(cusparseSpMM, spmm, (void** handle, int op, int b_op, void* alpha, Sparse* a, Dense* b, void* beta, Dense* c, DataType type, int algorithm, void* buffer),
       op, b_op, alpha, a, b, beta, c, type, algorithm, buffer)
PHASES(cusparseSDDMM, sddmm, (void** handle, int op, int b_op, void* alpha, Dense* a, Dense* b, void* beta, Sparse* c, DataType type, int algorithm, void* buffer),
       op, b_op, alpha, a, b, beta, c, type, algorithm, buffer)

// SpGEMM's calls must come in this order, with one algorithm, and its two buffers must live until the copy.
struct Progress {
  enum { NEW, WORK_SIZED, WORK_ESTIMATED, MEMORY_SIZED, RESULT_SIZED, COMPUTED } state = NEW;
  int algorithm = -1;
  void *first = nullptr, *second = nullptr;
  double products = 0;
  std::map<std::pair<i64, i64>, Number> sums;
};

const int ALG2 = 4, ALG3 = 5;
const double MOST_PRODUCTS = setting("DOUBLE_PRODUCTS", 1LL << 40);

API cusparseSpGEMM_createDescr(Progress** made) { return describe(made, Progress()); }
API cusparseSpGEMM_destroyDescr(Progress* progress) { return destroy(progress); }

#define SPGEMM void** handle, int op, int b_op, void* alpha, Sparse* a, Sparse* b, void* beta, Sparse* c, DataType type, int algorithm, Progress* progress
#define IN_SPGEMM(wanted) \
  WITH_HANDLE; \
  REQUIRE(!op && !b_op && get(type, beta) == 0.0 && progress->state == Progress::wanted); \
  REQUIRE(progress->state == Progress::NEW || progress->algorithm == algorithm)

API cusparseSpGEMM_workEstimation(SPGEMM, size_t* bytes, void* buffer) {
  if (!buffer) {
    IN_SPGEMM(NEW);
    return progress->state = Progress::WORK_SIZED, progress->algorithm = algorithm, *bytes = 48, 0;
  }
  IN_SPGEMM(WORK_SIZED);
  for (Sparse* matrix : {a, b, c}) REQUIRE(matrix->format == CSR && matrix->type == type && matrix->index == a->index);
  REQUIRE(a->index == INDEX_32 || VERSION >= 120600);
  REQUIRE(a->columns == b->rows && c->rows == a->rows && c->columns == b->columns && c->stored == 0);
  std::vector<Cell> left, right;
  REQUIRE(*bytes == 48 && holds(buffer, 48, 1) && a->list(left) == 0 && b->list(right) == 0);
  for (auto [row, inner, place] : left)
    for (i64 at = b->read(b->outer, inner); at < b->read(b->outer, inner + 1); at++, progress->products++)
      progress->sums[{row, right[at].column}] += times(type, get(type, a->values, place), get(type, b->values, at));
  return progress->state = Progress::WORK_ESTIMATED, progress->first = buffer, 0;
}

API cusparseSpGEMM_estimateMemory(SPGEMM, float chunk, size_t* bytes, void* buffer, size_t* next_bytes) {
  REQUIRE((algorithm == ALG2 || algorithm == ALG3) && chunk > 0 && chunk <= 1);
  if (!buffer) {
    IN_SPGEMM(WORK_ESTIMATED);
    return progress->state = Progress::MEMORY_SIZED, *bytes = 80, 0;
  }
  IN_SPGEMM(MEMORY_SIZED);
  REQUIRE(holds(buffer, 80, 1) && next_bytes);
  if (progress->products * (algorithm == ALG2 ? 0.5 : chunk) > MOST_PRODUCTS) return INSUFFICIENT_RESOURCES;
  return progress->state = Progress::RESULT_SIZED, *next_bytes = 112, 0;
}

API cusparseSpGEMM_compute(SPGEMM, size_t* bytes, void* buffer) {
  if (!buffer) {
    IN_SPGEMM(WORK_ESTIMATED);
    REQUIRE(algorithm < ALG2);
    if (progress->products > MOST_PRODUCTS) return INSUFFICIENT_RESOURCES;
    return progress->state = Progress::RESULT_SIZED, *bytes = 112, 0;
  }
  IN_SPGEMM(RESULT_SIZED);
  REQUIRE(*bytes == 112 && holds(buffer, 112, 1) && holds(progress->first, 48, 1));
  return progress->state = Progress::COMPUTED, progress->second = buffer, c->stored = progress->sums.size(), 0;
}

API cusparseSpGEMM_copy(SPGEMM) {
  IN_SPGEMM(COMPUTED);
  REQUIRE(holds(progress->first, 48, 1) && holds(progress->second, 112, 1));
  REQUIRE(holds(c->outer, c->rows + 1, c->width()) && holds(c->inner, c->stored, c->width()) && holds(c->values, c->stored, size_of(type)));
  i64 at = 0, row = 0;
  for (auto& [place, sum] : progress->sums) {
    while (row <= place.first) c->write(c->outer, row++, at);
    c->write(c->inner, at, place.second);
    put(type, c->values, at++, times(type, get(type, alpha), sum));
  }
  while (row <= c->rows) c->write(c->outer, row++, at);
  return counts["spgemm algorithm " + std::to_string(algorithm)]++, 0;
}
