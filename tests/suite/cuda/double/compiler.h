// NVRTC and modules. A "cubin" is the source itself. The first launch of a new kernel compiles all that
// have been loaded, with one run of g++ and one of the real NVRTC, if the loader can find it.

struct Kernel {
  // What stands before the first kernel of its module, and the kernel itself.
  std::string prelude, text;
  void (*entry)(void**);
};

std::map<std::string, Kernel> kernels;
std::vector<std::string> options;

API nvrtcCreateProgram(std::string** program, const char* source, const char*, int headers, void*, void*) {
  REQUIRE(headers == 0);
  return *program = new std::string(source), 0;
}

API nvrtcCompileProgram(std::string*, int count, const char** given) {
  ENTER;
  return options.assign(given, given + count), 0;
}

API nvrtcDestroyProgram(std::string** program) { return delete *program, 0; }
API nvrtcGetProgramLogSize(std::string*, size_t* size) { return *size = 1, 0; }
API nvrtcGetProgramLog(std::string*, char* log) { return *log = 0; }
API nvrtcGetCUBINSize(std::string* program, size_t* size) { return *size = program->size() + 1, 0; }
API nvrtcGetCUBIN(std::string* program, char* cubin) { return strcpy(cubin, program->c_str()), 0; }

API cuModuleLoadData(std::vector<std::string>** module, const char* image) {
  IN_CONTEXT;
  const std::string source = image, mark = "\nKERNEL ";
  *module = new std::vector<std::string>;
  for (size_t first = source.find(mark), start = first, end; start != source.npos; start = end) {
    end = source.find(mark, start + 1);
    std::string name = source.substr(start + mark.size(), source.find('(', start) - start - mark.size());
    kernels.insert({name, {source.substr(0, first), source.substr(start, end - start), nullptr}});
    (*module)->push_back(name);
  }
  return counts["modules"]++, 0;
}

API cuModuleUnload(std::vector<std::string>* module) {
  IN_CONTEXT;
  return delete module, counts["modules"]--, 0;
}

API cuModuleGetFunction(Kernel** kernel, std::vector<std::string>* module, const char* name) {
  IN_CONTEXT;
  REQUIRE(std::count(module->begin(), module->end(), name) == 1);
  return *kernel = &kernels[name], 0;
}

// Whether the real NVRTC is there. It must then take the source without a warning of more than unused variables.
bool compile_for_gpu(const std::string& source, const std::string& path) {
  static void* library = dlopen("libnvrtc.so.13", RTLD_NOW) ?: dlopen("libnvrtc.so.12", RTLD_NOW);
  if (!library) return false;
#define REAL(function) ((decltype(&function))dlsym(library, #function))
  std::vector<const char*> given = {"--diag-suppress=177,550"};
  for (auto& option : options) given.push_back(option.c_str());
  std::string* program;
  size_t log_size = 0, cubin_size = 0;
  REAL(nvrtcCreateProgram)(&program, source.c_str(), path.c_str(), 0, 0, 0);
  REAL(nvrtcCompileProgram)(program, given.size(), given.data());
  REAL(nvrtcGetCUBINSize)(program, &cubin_size);
  REAL(nvrtcGetProgramLogSize)(program, &log_size);
  std::string log(log_size, 0);
  REAL(nvrtcGetProgramLog)(program, log.data());
  if (cubin_size == 0 || log_size > 1) die("NVRTC says:\n" + log.substr(0, 4000));
  REAL(nvrtcDestroyProgram)(&program);
  return true;
}

void compile_with(const Kernel& wanted) {
  std::string source = wanted.prelude, entries;
  std::vector<std::string> batch;
  for (auto& [name, kernel] : kernels)
    if (!kernel.entry && kernel.prelude == wanted.prelude) batch.push_back(name);
  for (auto& name : batch) source += kernels[name].text, entries += "\nENTRY(" + name + ")";

  // The files lie beside this library, and stay there if they do not compile.
  Dl_info self;
  dladdr((void*)compile_with, &self);
  std::string folder = self.dli_fname;
  folder.resize(folder.rfind('/'));
  std::string stem = "kernels-" + std::to_string(getpid()) + "-" + std::to_string(counts["batches"]++), path = folder + "/" + stem;
  FILE* file = fopen((path + ".cpp").c_str(), "w");
  if (!file) die("cannot write " + path);
  fputs((source + entries).c_str(), file);
  fclose(file);
  setenv("DOUBLE_FOLDER", folder.c_str(), 1);
  FILE* host = popen(("cd \"$DOUBLE_FOLDER\" && g++ -std=c++17 -w -shared -fPIC -fno-strict-aliasing -fno-gnu-unique -include shim.h "
                      "-fsanitize=alignment,bounds,shift,signed-integer-overflow -fsanitize-undefined-trap-on-error " +
                      stem + ".cpp -L. -lcuda -o " + stem + ".so").c_str(), "r");
  if (compile_for_gpu(source, path + ".cpp")) counts["compiled by NVRTC"] += batch.size();
  void* library = pclose(host) == 0 ? dlopen((path + ".so").c_str(), RTLD_NOW) : nullptr;
  if (!library) die("g++ cannot compile " + path + ".cpp");
  for (auto& name : batch) kernels[name].entry = (void (*)(void**))dlsym(library, ("enter_" + name).c_str());
  remove((path + ".cpp").c_str());
  remove((path + ".so").c_str());
}

API cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned rows, unsigned planes,
                   unsigned shared, void* stream, void** arguments, void** extra) {
  ON_STREAM;
  REQUIRE(blocks > 0 && blocks < 1u << 31 && threads == fibres::THREADS && y * z * rows * planes == 1 && !shared && !extra);
  if (!kernel->entry) compile_with(*kernel);
  return fibres::launch(kernel->entry, blocks, arguments), 0;
}
