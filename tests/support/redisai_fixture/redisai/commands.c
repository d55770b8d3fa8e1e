/* A test fixture, not RedisAI: the four smoke commands, in one form each. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

#define WORD(i) ((i) < count ? RedisModule_StringPtrLen(words[i], NULL) : "")
#define IS(i, text) (!strcmp(WORD(i), text))
#define CAPACITY(array) (sizeof(array) / sizeof *(array))

static FixtureTensor input, output;

static int reply(void *context, const char *error) {
  return error ? RedisModule_ReplyWithError(context, error)
               : RedisModule_ReplyWithSimpleString(context, "OK");
}

/* AI.MODELSTORE key ONNX device BLOB bytes */
int model_store(void *context, void **words, int count) {
  if (count != 6 || !IS(2, "ONNX") || !IS(4, "BLOB")) return reply(context, "ERR syntax");
  if (!create_model && !load_backend(context)) return reply(context, "ERR no backend");
  size_t size;
  const char *bytes = RedisModule_StringPtrLen(words[5], &size);
  return reply(context, create_model(WORD(3), bytes, size, threads_per_operator));
}

/* AI.TENSORSET key FLOAT size... VALUES value... */
int tensor_set(void *context, void **words, int count) {
  int i = 3;
  input.rank = input.count = 0;
  while (input.rank < CAPACITY(input.shape) && atoi(WORD(i)) > 0)
    input.shape[input.rank++] = lround(atof(WORD(i))), i++;
  if (!IS(2, "FLOAT") || !IS(i, "VALUES")) return reply(context, "ERR syntax");
  while (input.count < CAPACITY(input.values) && ++i < count)
    input.values[input.count++] = atof(WORD(i));
  return reply(context, NULL);
}

static void *work(void *unused) { return (void *)run_model(&input, &output); }

/* AI.MODELEXECUTE key INPUTS 1 key OUTPUTS 1 key */
int model_execute(void *context, void **words, int count) {
  if (count != 8 || !IS(2, "INPUTS") || !IS(3, "1") || !IS(5, "OUTPUTS") || !IS(6, "1"))
    return reply(context, "ERR syntax");
  pthread_t worker;
  void *error = "ERR no model";
  if (run_model && !pthread_create(&worker, NULL, work, NULL)) pthread_join(worker, &error);
  return reply(context, error);
}

/* AI.TENSORGET key VALUES */
int tensor_get(void *context, void **words, int count) {
  if (count != 3 || !IS(2, "VALUES")) return reply(context, "ERR syntax");
  RedisModule_ReplyWithArray(context, output.count);
  for (size_t i = 0; i < output.count; i++) RedisModule_ReplyWithDouble(context, output.values[i]);
  return 0;
}
