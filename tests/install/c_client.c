// Uses every part of the C API but DLPack from plain C, on the device that its argument names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/c_api.h>

#define CHECK(condition) check(condition, __LINE__, #condition)
#define MUST(call) must(call, 0, "", __LINE__)
#define FAILS(call, code, words) must(call, code, words, __LINE__)

static void check(int condition, int line, const char* what) {
  if (condition) return;
  printf("line %d: %s\n", line, what);
  exit(1);
}

static void must(tw_error* error, int32_t code, const char* words, int line) {
  check(tw_error_code(error) == code && strstr(tw_error_message(error), words), line,
        error ? tw_error_message(error) : "there was no error");
  tw_error_release(error);
}

static void count(void* calls) { ++*(int*)calls; }
static int32_t after_three(void* calls) { return ++*(int*)calls > 3; }

static int holds(const tw_tensor* tensor, const void* expected, size_t bytes) {
  char actual[64];
  MUST(tw_tensor_read(tensor, actual, bytes));
  return memcmp(actual, expected, bytes) == 0;
}

static const int64_t square[] = {2, 2};
static tw_device *cpu, *device;

static void open_devices(const char* name) {
  const tw_device_info* info = NULL;
  tw_device_options options = {0};
  tw_device* none = NULL;
  int found = 0;
  FAILS(tw_device_open("cpu", &options, &none), TW_INVALID_ARGUMENT, "options->size is 0");
  options.size = sizeof options;
  options.threads = -1;
  FAILS(tw_device_open("cpu", &options, &none), TW_INVALID_ARGUMENT, "threads is -1");
  FAILS(tw_device_open("tpu", NULL, &none), TW_NO_SUCH_DEVICE, "\"tpu\" is unknown");
  FAILS(tw_device_open(NULL, NULL, &none), TW_INVALID_ARGUMENT, "name is NULL");
  CHECK(none == NULL);
  options.threads = 2;
  MUST(tw_device_open("cpu", &options, &cpu));
  MUST(tw_device_open(name, NULL, &device));
  CHECK(strcmp(tw_device_describe(device)->kind, name) == 0);
  for (size_t i = 0; i == 0 || info; ++i) {
    MUST(tw_device_at(i, &info));
    found += info && strcmp(info->id, tw_device_describe(device)->id) == 0;
  }
  CHECK(found == 1);
}

static void use_tensors(void) {
  float values[] = {1, 2, 3, 4};
  const float transposed[] = {1, 3, 2, 9};
  const int64_t strides[] = {1, 2};
  const int64_t vast[] = {(int64_t)1 << 45};
  tw_tensor *view = NULL, *moved = NULL, *none = NULL;
  int releases = 0;
  FAILS(tw_tensor_wrap(cpu, TW_FLOAT32, square, NULL, 2, NULL, count, &releases, &none),
        TW_INVALID_ARGUMENT, "the address 0x0");
  MUST(tw_tensor_wrap(cpu, TW_FLOAT32, square, strides, 2, values, count, &releases, &view));
  values[3] = 9;
  MUST(tw_tensor_to(view, device, &moved));
  CHECK(releases == 0);
  tw_tensor_release(view);
  CHECK(releases == 1);
  const tw_tensor_info* info = tw_tensor_describe(moved);
  CHECK(info->dtype == TW_FLOAT32 && info->rank == 2 && info->shape[1] == 2 && info->bytes == 16);
  CHECK(strcmp(info->device->id, tw_device_describe(device)->id) == 0);
  CHECK(holds(moved, transposed, 16));
  FAILS(tw_tensor_read(moved, values, 15), TW_INVALID_ARGUMENT, "15 bytes");
  tw_tensor_release(moved);

  FAILS(tw_tensor_create(cpu, 8, square, 2, NULL, 0, &none), TW_INVALID_ARGUMENT, "dtype is 8");
  FAILS(tw_tensor_create(cpu, TW_INT8, square, 2, values, 16, &none), TW_INVALID_ARGUMENT,
        "needs 4");
  FAILS(tw_tensor_create(cpu, TW_INT8, square, 99, NULL, 0, &none), TW_INVALID_ARGUMENT,
        "rank is 99");
  FAILS(tw_tensor_create(NULL, TW_INT8, square, 2, NULL, 0, &none), TW_INVALID_ARGUMENT,
        "device is NULL");
  FAILS(tw_tensor_create(cpu, TW_FLOAT32, vast, 1, NULL, 0, &none), TW_OUT_OF_MEMORY, "memory");
  CHECK(none == NULL);
}

static void describe(const tw_model* model) {
  const tw_value_info* x = tw_model_input(model, 0);
  CHECK(strcmp(x->name, "x") == 0 && x->dtype == TW_FLOAT32 && !x->has_default && x->rank == 2);
  CHECK(x->shape[0] == -1 && strcmp(x->size_names[0], "rows") == 0 && x->shape[1] == 2);
  CHECK(tw_model_input(model, 1)->has_default && !tw_model_input(model, 2));
  CHECK(tw_model_output(model, 1)->dtype == TW_INT64 && !tw_model_output(model, 2));
  CHECK(strcmp(tw_model_property(model, "author"), "nobody") == 0);
  CHECK(!tw_model_property(model, "title"));

  const int64_t one_row[] = {1, 2}, many_rows[] = {9, 2};
  const tw_shape_range rising = {"x", 2, one_row, many_rows},
                       falling = {"x", 2, many_rows, one_row};
  MUST(tw_model_prepare(model, &rising, 1));
  FAILS(tw_model_prepare(model, &falling, 1), TW_INVALID_ARGUMENT, "no size may fall");
}

static void run_a_model(void) {
  const char* const input_names[] = {"x", "bias"};
  const char* const output_names[] = {"best", "y"};
  const char* const twice[] = {"x", "x"};
  const float x[] = {1, 0, 1, 2}, bias[] = {0, 0.5F};
  const float y[] = {11, 22, 17, 30}, other_y[] = {1, 2.5F, 7, 10.5F};
  const int64_t best[] = {0, 1};
  float mine[4] = {0};
  tw_tensor *inputs[2], *outputs[2] = {NULL, NULL}, *target = NULL;
  tw_model *model = NULL, *none = NULL;
  FAILS(tw_model_load(device, "né.onnx", &none), TW_FILE, "\"né.onnx\"");
  FAILS(tw_model_load_bytes(device, "nonsense", 8, &none), TW_INVALID_MODEL, "cannot load");
  MUST(tw_model_load(device, "modèle-模型-🧩.onnx", &model));
  describe(model);

  MUST(tw_tensor_create(cpu, TW_FLOAT32, square, 2, x, sizeof x, &inputs[0]));
  MUST(tw_tensor_create(device, TW_FLOAT32, square, 1, bias, sizeof bias, &inputs[1]));
  FAILS(tw_model_run(model, NULL, NULL, 0, output_names, outputs, 2, NULL, NULL),
        TW_INVALID_ARGUMENT, "input \"x\" is missing");
  FAILS(tw_model_run(model, twice, inputs, 2, output_names, outputs, 2, NULL, NULL),
        TW_INVALID_ARGUMENT, "given twice");
  FAILS(tw_model_run(model, input_names, inputs, 1, twice, outputs, 1, NULL, NULL),
        TW_INVALID_ARGUMENT, "no output \"x\"");
  CHECK(!outputs[0] && !outputs[1]);
  MUST(tw_model_run(model, input_names, inputs, 1, output_names, outputs, 2, NULL, NULL));

  MUST(tw_tensor_wrap(cpu, TW_FLOAT32, square, NULL, 2, mine, NULL, NULL, &target));
  MUST(tw_model_run(model, input_names, inputs, 2, output_names + 1, &target, 1, NULL, NULL));
  CHECK(memcmp(mine, other_y, sizeof mine) == 0);

  tw_model_release(model);
  MUST(tw_device_synchronize(device));
  CHECK(holds(outputs[0], best, sizeof best) && holds(outputs[1], y, sizeof y));
  for (int i = 0; i < 2; ++i) {
    tw_tensor_release(inputs[i]);
    tw_tensor_release(outputs[i]);
  }
  tw_tensor_release(target);
}

static void cancel_a_run(void) {
  const char* const names[] = {"x", "go", "y"};
  const int64_t one = 1;
  const float x = 1;
  const uint8_t go = 1;
  char bytes[4096];
  FILE* file = fopen("endless.onnx", "rb");
  CHECK(file != NULL);
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  tw_tensor *inputs[2], *output = NULL;
  tw_model* model = NULL;
  int calls = 0;
  MUST(tw_model_load_bytes(device, bytes, size, &model));
  MUST(tw_tensor_create(cpu, TW_FLOAT32, &one, 1, &x, sizeof x, &inputs[0]));
  MUST(tw_tensor_create(cpu, TW_BOOL, NULL, 0, &go, 1, &inputs[1]));
  FAILS(tw_model_run(model, names, inputs, 2, names + 2, &output, 1, after_three, &calls),
        TW_CANCELLED, "cancelled");
  CHECK(calls == 4 && !output);
  tw_tensor_release(inputs[0]);
  tw_tensor_release(inputs[1]);
  tw_model_release(model);
}

int main(int argument_count, char** arguments) {
  CHECK(argument_count == 2);
  open_devices(arguments[1]);
  use_tensors();
  run_a_model();
  cancel_a_run();
  tw_device_release(cpu);
  tw_device_release(device);
  printf("Tilewright %s passed\n", tw_version());
  return 0;
}
