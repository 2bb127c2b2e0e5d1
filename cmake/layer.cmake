# Builds the folder src/<name> as the library aneroid_<name>.
#   USES   the layers below that it may include (docs/architecture.md)
#   LINKS  outside libraries, which stay private to it
#   COLD   it does little work per weight, so it is optimised less and compiles faster
function(aneroid_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "COLD" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/runtime/kernels/")  # A library of its own.
  add_library(aneroid_${name} STATIC ${sources})
  target_include_directories(aneroid_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  if(layer_COLD)
    target_compile_options(aneroid_${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  endif()
  list(TRANSFORM layer_USES PREPEND aneroid_)
  target_link_libraries(aneroid_${name} PUBLIC ${layer_USES} fmt::fmt PRIVATE ${layer_LINKS})
endfunction()
