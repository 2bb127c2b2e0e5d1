# Most files spend a third of their compile time on the same library headers, so those are compiled
# once. Clang goes without them, so scripts/build-macos finds a batch that lacks an #include.

# Makes `target` start from the common headers, compiled with the extra options that follow.
function(use_common_headers target)
  # Clang's are tied to file times, which defeats the compiler cache.
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    return()
  endif()
  string(MD5 options "${ARGN}")
  set(owner common_headers_${options})
  if(NOT TARGET ${owner})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(${owner} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
    target_compile_options(${owner} PRIVATE ${ARGN})
    target_link_libraries(${owner} PRIVATE fmt::fmt)
    target_precompile_headers(
      ${owner} PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <memory> <optional>
      <ranges> <set> <span> <string> <unordered_map> <vector> <fmt/format.h>)
  endif()
  target_precompile_headers(${target} REUSE_FROM ${owner})
endfunction()
