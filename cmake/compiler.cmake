set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# -O3 costs a third more compile time and gains nothing outside the kernels, which ask for it.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Paths relative to the checkout let several clones share one cache. Without the sloppiness, it
  # would refuse every file that uses precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# Without contraction, scalar code rounds alike on every processor.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 and 13 raise these inside std::string and std::vector (GCC bugs 105329 and 106199).
  add_compile_options(-Wno-restrict -Wno-stringop-overflow -Wno-maybe-uninitialized)
  # It takes each source of a batch for a header, whose private types would be a mistake.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(ANEROID_WERROR)
  add_compile_options(-Werror)
endif()
if(ANEROID_SANITIZE)
  add_compile_options(-fsanitize=${ANEROID_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${ANEROID_SANITIZE})
endif()
if(ANEROID_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# For code that does little work per weight, and so had better compile quickly. It does no arithmetic
# on pointers, whose checks would double its time under UBSan; ASan still stops a null one.
set(cold_options $<$<NOT:$<CONFIG:Debug>>:-O1>)
if(ANEROID_SANITIZE MATCHES "undefined" AND NOT ANEROID_FUZZ)
  list(APPEND cold_options -fno-sanitize=null,alignment,vptr,pointer-overflow)
endif()
