# Only ONNX Runtime's headers are needed. They are those of the oldest release that the plugin serves.
set(suffixes onnxruntime onnxruntime/core/session)
find_path(TILEWRIGHT_ORT_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES ${suffixes}
          DOC "The folder with the headers of ONNX Runtime 1.24 or later")
if(NOT TILEWRIGHT_ORT_HEADERS)
  tilewright_fetch(onnxruntime "The plugin for ONNX Runtime needs its headers. Set \
TILEWRIGHT_ORT_HEADERS to their folder, set TILEWRIGHT_EP to OFF" "onnxruntime-cpp=1.24=*cpu")
  find_path(TILEWRIGHT_ORT_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES ${suffixes} REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(APPLE) # There a module is a bundle, which not every linker writes.
  add_library(tilewright_ep SHARED)
else()
  add_library(tilewright_ep MODULE)
endif()
tilewright_sources(tilewright_ep ${sources})
tilewright_export_only(tilewright_ep CreateEpFactories ReleaseEpFactory)
target_include_directories(tilewright_ep SYSTEM PRIVATE "${TILEWRIGHT_ORT_HEADERS}")
set_target_properties(tilewright_ep PROPERTIES SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX})
if(WIN32)
  set_target_properties(tilewright_ep PROPERTIES PREFIX "")
endif()
