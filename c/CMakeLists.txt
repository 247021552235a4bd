file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright_c SHARED)
add_library(tilewright::c ALIAS tilewright_c)
tilewright_sources(tilewright_c ${sources})
tilewright_export_only(tilewright_c "tw_*")
target_include_directories(tilewright_c PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Functions are only ever added, so the version in its name does not change.
set_target_properties(tilewright_c PROPERTIES EXPORT_NAME c SOVERSION 1 DEFINE_SYMBOL TW_BUILDING)
if(WIN32)
  set_target_properties(tilewright_c PROPERTIES PREFIX "")
endif()
