file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(tilewright_command_line OBJECT)
tilewright_sources(tilewright_command_line ${sources})
target_link_libraries(tilewright_command_line
  PUBLIC tilewright tilewright_internal PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

if(NOT SKBUILD) # A wheel has the command in its Python module.
  add_executable(tilewright_command main.cpp)
  set_target_properties(tilewright_command PROPERTIES OUTPUT_NAME tilewright
    ARCHIVE_OUTPUT_NAME tilewright_command)
  target_link_libraries(tilewright_command PRIVATE tilewright_command_line)
  target_link_options(tilewright_command PRIVATE $<$<BOOL:${MINGW}>:-municode>)
endif()
