file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilewright_command)
tilewright_sources(tilewright_command ${sources})
set_target_properties(tilewright_command PROPERTIES OUTPUT_NAME tilewright)
target_link_libraries(tilewright_command PRIVATE
  tilewright tilewright_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
