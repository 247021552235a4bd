// Preloaded into a process, this counts what it asks of wgpu, whichever library asks.
#include <dlfcn.h>
#include <stdint.h>

typedef uint64_t word;
word dispatches, copies, copied_bytes, waits;

static word forward(const char* name, word a, word b, word c, word d, word e, word f) {
  void* wgpu = dlopen("libwgpu_native-release.so", RTLD_LAZY | RTLD_NOLOAD);
  return ((word (*)(word, word, word, word, word, word))dlsym(wgpu, name))(a, b, c, d, e, f);
}

void wgpuComputePassEncoderDispatchWorkgroups(word pass, uint32_t x, uint32_t y, uint32_t z) {
  ++dispatches;
  forward(__func__, pass, x, y, z, 0, 0);
}

void wgpuCommandEncoderCopyBufferToBuffer(word encoder, word source, word from, word target,
                                          word to, word bytes) {
  ++copies;
  copied_bytes += bytes;
  forward(__func__, encoder, source, from, target, to, bytes);
}

uint32_t wgpuDevicePoll(word device, uint32_t wait, word submission) {
  waits += wait != 0;
  return (uint32_t)forward(__func__, device, wait, submission, 0, 0, 0);
}
