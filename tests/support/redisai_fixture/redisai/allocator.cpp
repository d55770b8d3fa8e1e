// A test fixture, not RedisAI: an allocator that was written before ONNX Runtime 1.18.
#include <cstdlib>

#include "onnxruntime_cxx_api.h"

extern "C" OrtAllocator *new_allocator() {
  // A fault on purpose: it claims the headers' version, and leaves any later member as it found it.
  auto *allocator = new OrtAllocator;
  allocator->version = ORT_API_VERSION;
  allocator->Alloc = [](OrtAllocator *, size_t size) { return aligned_alloc(64, size + -size % 64); };
  allocator->Free = [](OrtAllocator *, void *memory) { free(memory); };
  allocator->Info = [](const OrtAllocator *) -> const OrtMemoryInfo * {
    static auto *info = new Ort::MemoryInfo("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault);
    return *info;
  };
  return allocator;
}

// The module only looks these up.
extern "C" void RAI_GetMemoryInfoORT() {}
extern "C" void RAI_GetMemoryAccessORT() {}
