# Builds the folder src/<name> as the library aneroid_<name>.
#   USES     the layers below that it may include (docs/architecture.md)
#   LINKS    outside libraries, which stay private to it
#   HEADERS  the same for those that are only headers, which its users then need not have
#   COLD     it does little work per weight, so it is optimised less and compiles faster
function(aneroid_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "COLD" "" "USES;LINKS;HEADERS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/runtime/kernels/")  # A library of its own.
  add_library(aneroid_${name} STATIC ${sources})
  target_include_directories(aneroid_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  set(options "")
  if(layer_COLD)
    set(options $<$<NOT:$<CONFIG:Debug>>:-O1>)
  endif()
  target_compile_options(aneroid_${name} PRIVATE ${options})
  use_common_headers(aneroid_${name} ${options})
  list(TRANSFORM layer_USES PREPEND aneroid_)
  list(TRANSFORM layer_HEADERS REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  target_link_libraries(aneroid_${name} PUBLIC ${layer_USES} fmt::fmt
                                        PRIVATE ${layer_LINKS} ${layer_HEADERS})
  set_property(GLOBAL APPEND PROPERTY ANEROID_LAYERS aneroid_${name})
endfunction()
