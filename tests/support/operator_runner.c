/* Runs models through ONNX Runtime's C API for operators.py, which defines the value format.
 * Arguments: LIBRARY DEVICE, then for each case MODEL STEM. DEVICE is cpu, cuda or cuda-alone.
 * It reads STEM.in and writes STEM.out, which stays empty if ONNX Runtime reports an error. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "onnxruntime_c_api.h"

enum { NOTHING, TENSOR, SEQUENCE, MOST = 64 };
#define STRING ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING

/* Bits in an element, by ONNX's type number. */
static const int BITS[] = {0,  32, 8,  8,   16, 16, 32, 64, 0, 8, 16, 64,
                           32, 64, 64, 128, 16, 8,  8,  8,  8, 4, 4};

static const OrtApi *ort;
static OrtAllocator *allocator;
static FILE *in, *out;
static jmp_buf next_case;
static const char *error;

static void check(OrtStatus *status) {
  if (!status) return;
  error = ort->GetErrorMessage(status);
  longjmp(next_case, 1);
}

static int64_t get_number(void) {
  int64_t number;
  if (fread(&number, sizeof number, 1, in) != 1) abort();
  return number;
}

static char *get_bytes(size_t *size) {
  char *bytes = calloc((*size = get_number()) + 1, 1);
  if (fread(bytes, 1, *size, in) != *size) abort();
  return bytes;
}

static void put_number(int64_t number) { fwrite(&number, sizeof number, 1, out); }

static void put_bytes(const void *bytes, size_t size) {
  put_number(size);
  fwrite(bytes, 1, size, out);
}

static OrtValue *get_tensor(void) {
  int64_t type = get_number(), rank = get_number(), shape[MOST], count = 1;
  for (int i = 0; i < rank; i++) count *= shape[i] = get_number();
  OrtValue *tensor;
  void *data;
  size_t size;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, &tensor));
  if (type == STRING) {
    for (int i = 0; i < count; i++) check(ort->FillStringTensorElement(tensor, get_bytes(&size), i));
    return tensor;
  }
  char *bytes = get_bytes(&size);
  check(ort->GetTensorMutableData(tensor, &data));
  if (size) memcpy(data, bytes, size);
  return tensor;
}

static OrtValue *get_value(void) {
  int64_t kind = get_number();
  if (kind != SEQUENCE) return kind == TENSOR ? get_tensor() : NULL;
  const OrtValue *items[MOST];
  int64_t count = get_number();
  for (int i = 0; i < count; i++) items[i] = get_value();
  OrtValue *sequence;
  check(ort->CreateValue(items, count, ONNX_TYPE_SEQUENCE, &sequence));
  return sequence;
}

static void put_tensor(OrtValue *tensor) {
  OrtTensorTypeAndShapeInfo *info;
  ONNXTensorElementDataType type;
  int64_t shape[MOST];
  size_t rank, count, size;
  void *data;
  check(ort->GetTensorTypeAndShape(tensor, &info));
  check(ort->GetTensorElementType(info, &type));
  check(ort->GetDimensionsCount(info, &rank));
  check(ort->GetDimensions(info, shape, rank));
  check(ort->GetTensorShapeElementCount(info, &count));
  put_number(TENSOR), put_number(type), put_number(rank);
  fwrite(shape, sizeof *shape, rank, out);
  if (type != STRING) {
    check(ort->GetTensorMutableData(tensor, &data));
    put_bytes(data, (count * BITS[type] + 7) / 8);
    return;
  }
  for (size_t i = 0; i < count; i++) {
    check(ort->GetStringTensorElementLength(tensor, i, &size));
    check(ort->GetStringTensorElement(tensor, size, i, data = malloc(size + 1)));
    put_bytes(data, size);
  }
}

static void put_value(OrtValue *value) {
  int has_value, is_tensor;
  size_t count;
  check(ort->HasValue(value, &has_value));
  check(ort->IsTensor(value, &is_tensor));
  if (!has_value) return put_number(NOTHING);
  if (is_tensor) return put_tensor(value);
  check(ort->GetValueCount(value, &count));
  put_number(SEQUENCE), put_number(count);
  for (size_t i = 0; i < count; i++) {
    OrtValue *item;
    check(ort->GetValue(value, i, allocator, &item));
    put_value(item);
  }
}

static void run_case(OrtEnv *env, OrtSessionOptions *options, const char *model) {
  OrtSession *session;
  const OrtValue *inputs[MOST];
  OrtValue *outputs[MOST] = {0};
  char *input_names[MOST], *output_names[MOST];
  size_t given = 0, wanted, size;
  check(ort->CreateSession(env, model, options, &session));
  for (int64_t left = get_number(); left; left--) {
    input_names[given] = get_bytes(&size);
    if ((inputs[given] = get_value())) given++;
  }
  check(ort->SessionGetOutputCount(session, &wanted));
  for (size_t i = 0; i < wanted; i++)
    check(ort->SessionGetOutputName(session, i, allocator, &output_names[i]));
  check(ort->Run(session, NULL, (const char **)input_names, inputs, given,
                 (const char **)output_names, wanted, outputs));
  put_number(SEQUENCE), put_number(wanted);
  for (size_t i = 0; i < wanted; i++) put_value(outputs[i]);
  ort->ReleaseSession(session);
}

static FILE *open_case(const char *stem, const char *suffix, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s%s", stem, suffix);
  return fopen(path, mode);
}

static OrtStatus *choose_device(void *library, OrtSessionOptions *options, const char *device) {
  if (!strcmp(device, "cpu")) return NULL;
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1); /* ONNX's tolerances are for true fp32 */
  OrtStatus *(*append)(OrtSessionOptions *, int) =
      dlsym(library, "OrtSessionOptionsAppendExecutionProvider_CUDA");
  const char *is_alone = strcmp(device, "cuda-alone") ? "0" : "1";
  return append(options, 0)
             ?: ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", is_alone);
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  ort = ((const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION);
  OrtEnv *env;
  OrtSessionOptions *options;
  if (ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "operators", &env) ||
      ort->GetAllocatorWithDefaultOptions(&allocator) || ort->CreateSessionOptions(&options) ||
      ort->SetIntraOpNumThreads(options, 1))
    return 1;
  OrtStatus *refusal = choose_device(library, options, argv[2]);
  if (refusal) return fprintf(stderr, "%s\n", ort->GetErrorMessage(refusal)), 1;
  for (volatile int i = 3; i < argc; i += 2) {
    in = open_case(argv[i + 1], ".in", "rb");
    out = open_case(argv[i + 1], ".out", "wb");
    if (setjmp(next_case)) {
      out = freopen(NULL, "wb", out);
      FILE *why = open_case(argv[i + 1], ".error", "w");
      fputs(error, why), fclose(why);
      if (strstr(error, "failure")) _exit(0); /* after a failure of CUDA, every later call fails */
    } else {
      run_case(env, options, argv[i]);
    }
    fclose(in), fclose(out);
  }
  return 0;
}
