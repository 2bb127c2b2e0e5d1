# Makes the build of a layer fail if it includes a folder that is not beneath it.
function(restrict_includes name)
  set(allowed ${name})
  foreach(used IN LISTS ARGN)
    get_property(beneath GLOBAL PROPERTY ANEROID_INCLUDES_${used})
    list(APPEND allowed ${beneath})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(GLOBAL PROPERTY ANEROID_INCLUDES_${name} ${allowed})

  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}_includes.checked)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  list(JOIN allowed , allowed)
  add_custom_command(
    OUTPUT ${stamp} DEPENDS ${files} ${script} COMMENT "Checking what ${name} includes" VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DALLOWED=${allowed} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp})
  # As one of the library's sources, it would hold the rest back until those beneath were built.
  add_custom_target(${name}_includes DEPENDS ${stamp})
  add_dependencies(aneroid_${name} ${name}_includes)
endfunction()

# Builds the folder src/<name> as the library aneroid_<name>.
#   USES     the layers below that it may include, with those that they may; the build checks
#   LINKS    outside libraries, which stay private to it
#   HEADERS  the same for those that are only headers, which its users then need not have
#   COLD     it does little work per weight, so it is optimised less and compiles faster
function(aneroid_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "COLD" "" "USES;LINKS;HEADERS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/runtime/kernels/")  # A library of its own.
  add_library(aneroid_${name} STATIC ${sources})
  target_include_directories(aneroid_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  # Reading headers takes most of the time, so files are compiled in batches. Those that Highway
  # includes once for each target must stand alone.
  set_target_properties(aneroid_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 40)
  set(options "")
  if(layer_COLD)
    set(options ${cold_options})
  endif()
  target_compile_options(aneroid_${name} PRIVATE ${options})
  use_common_headers(aneroid_${name} ${options})
  restrict_includes(${name} ${layer_USES})
  list(TRANSFORM layer_USES PREPEND aneroid_)
  list(TRANSFORM layer_HEADERS REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  target_link_libraries(aneroid_${name} PUBLIC ${layer_USES} fmt::fmt
                                        PRIVATE ${layer_LINKS} ${layer_HEADERS})
  set_property(GLOBAL APPEND PROPERTY ANEROID_LAYERS aneroid_${name})
endfunction()
