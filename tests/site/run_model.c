/* A user's program: prints what the model in argv[1] makes of the 16 numbers that follow. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi *api;

static void check(OrtStatus *status) {
  if (status) {
    fprintf(stderr, "%s\n", api->GetErrorMessage(status));
    exit(1);
  }
}

int main(int argc, char **argv) {
  const int64_t shape[] = {1, 1, 4, 4};
  const char *input_name = "x", *output_name = "y";
  float numbers[16], *answer;
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtSession *session;
  OrtMemoryInfo *memory;
  OrtValue *input, *output = NULL;

  if (argc != 18) return 2;
  for (int i = 0; i < 16; i++) numbers[i] = strtof(argv[i + 2], NULL);
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "user", &env));
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 1));
  check(api->CreateSession(env, argv[1], options, &session));
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, numbers, sizeof numbers, shape, 4,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, &input_name, (const OrtValue *const *)&input, 1, &output_name, 1,
                 &output));
  check(api->GetTensorMutableData(output, (void **)&answer));
  for (int i = 0; i < 6; i++) printf("%g\n", answer[i]);
  return 0;
}
