// Marks a function that other programs find by name in a shared library.
#pragma once

#ifdef _WIN32
#define TILEWRIGHT_EXPORT extern "C" __declspec(dllexport)
#else
#define TILEWRIGHT_EXPORT extern "C" __attribute__((visibility("default")))
#endif
