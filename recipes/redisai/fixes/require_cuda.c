/* RedisAI drops the status of adding the CUDA provider to a session, so a model that is stored for
 * the GPU runs on the CPU if the provider cannot load. The linker's --wrap sends that call here.
 * Forbidding the CPU makes the next step fail, and RedisAI does check that one. */
#include <stdlib.h>

#include "onnxruntime_c_api.h"

/* The backend fills this in when it is loaded. */
extern void (*RedisModule_Log)(void *context, const char *level, const char *format, ...);

OrtStatus *__real_OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *, int);

OrtStatus *__wrap_OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                                int device) {
  OrtStatus *status = __real_OrtSessionOptionsAppendExecutionProvider_CUDA(options, device);
  if (status) {
    const OrtApi *ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    RedisModule_Log(NULL, "warning", "Refusing a model for GPU:%d, as CUDA is unavailable: %s",
                    device, ort->GetErrorMessage(status));
    /* This fails only for lack of memory, where Redis itself aborts. */
    if (ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1")) abort();
  }
  return status;
}
