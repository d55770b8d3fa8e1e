// Prints each kernel that a build registers. The C API cannot list them, so this calls the
// libraries' hidden functions, which needs a build that is not stripped.
//
// Arguments: CORE TO_STRING CPU_REGISTRY [PROVIDER CUDA_REGISTRY], each function by its address.
#include <dlfcn.h>
#include <link.h>

#include <iostream>
#include <map>
#include <set>

#include "core/framework/kernel_registry.h"
#include "core/session/onnxruntime_c_api.h"

using namespace onnxruntime;
using ToString = const char*(MLDataType);
using GetRegistry = std::shared_ptr<KernelRegistry>(const void* unused_this);

constexpr size_t kMostArguments = 32;

void* Open(const char* path, int flags) {
  void* library = dlopen(path, RTLD_NOW | flags);
  if (!library) throw std::runtime_error(std::string(path) + " is not loaded");
  return library;
}

template <typename Function>
Function* At(void* library, const char* address) {
  link_map* map;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  return reinterpret_cast<Function*>(map->l_addr + std::stoul(address));
}

void Print(const KernelDef& kernel, ToString* to_string) {
  const auto [first, last] = kernel.SinceVersion();
  std::cout << kernel.Provider() << ' ' << kernel.Domain() << ':' << kernel.OpName() << ' ' << first
            << '-' << last;
  std::map<std::string, std::set<std::string>> constraints;
  for (const auto& [name, types] : kernel.TypeConstraints())
    for (MLDataType type : types) constraints[name].insert(to_string(type));
  for (const auto& [name, types] : constraints)
    for (const auto& type : types) std::cout << ' ' << name << '=' << type;
  for (size_t i = 0; i < kMostArguments; i++) {
    if (kernel.IsInputOnCpu(i)) std::cout << " cpu-input=" << i;
    if (kernel.IsOutputOnCpu(i)) std::cout << " cpu-output=" << i;
  }
  for (auto [in, out] : kernel.MayInplace()) std::cout << " in-place=" << in << ',' << out;
  for (auto [in, out] : kernel.Alias()) std::cout << " alias=" << in << ',' << out;
  std::cout << '\n';
}

int main(int argc, char** argv) {
  void* core = Open(argv[1], 0);
  auto* get_base = reinterpret_cast<decltype(OrtGetApiBase)*>(dlsym(core, "OrtGetApiBase"));
  const OrtApi* ort = get_base()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  if (ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "", &env) || ort->CreateSessionOptions(&options))
    return 1;

  std::vector registries{At<GetRegistry>(core, argv[3])(nullptr)};
  if (argc > 4) {
    // With no GPU this fails, but only after the provider has registered its kernels.
    const OrtCUDAProviderOptions cuda;
    ort->ReleaseStatus(ort->SessionOptionsAppendExecutionProvider_CUDA(options, &cuda));
    registries.push_back(At<GetRegistry>(Open(argv[4], RTLD_NOLOAD), argv[5])(nullptr));
  }
  for (const auto& registry : registries)
    for (const auto& entry : registry->GetKernelCreateMap())
      Print(*entry.second.kernel_def, At<ToString>(core, argv[2]));
}
