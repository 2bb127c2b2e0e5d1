# Every library comes from the system's packages; scripts/setup installs them.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(photos REQUIRED IMPORTED_TARGET libexif libpng libturbojpeg)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)
# Sources include <minizip/zip.h>. Some minizip.pc name that folder, and some the one above it.
find_path(minizip_PARENT_DIR minizip/zip.h REQUIRED
          HINTS ${minizip_INCLUDEDIR} ${minizip_INCLUDEDIR}/..)
target_include_directories(PkgConfig::minizip INTERFACE ${minizip_PARENT_DIR})

# Declares a library that is used through its headers alone, which may be in the folders that follow.
function(aneroid_header_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED PATH_SUFFIXES ${ARGN})
  add_library(${name}::headers INTERFACE IMPORTED)
  target_include_directories(${name}::headers INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

aneroid_header_library(protozero protozero/pbf_reader.hpp)
aneroid_header_library(flatbuffers flatbuffers/flatbuffers.h)
aneroid_header_library(xxhash xxhash.h)
aneroid_header_library(utfcpp utf8.h utf8cpp)

# The one that came with the headers: ExecuTorch puts a flatc of another version on the PATH.
find_program(FLATC flatc HINTS ${flatbuffers_INCLUDE_DIR}/../bin REQUIRED)

# Each Highway target costs a compilation. These stay: AVX-512, AVX2, SSE4, NEON, portable.
# Highway gains names with each release, so only those that it defines are passed on.
set(unused_targets SSE2 SSSE3 AVX3_DL AVX3_ZEN4 AVX3_SPR AVX10_2
                   NEON_BF16 SVE SVE2 SVE_256 SVE2_128 RVV)
set(disabled 0)
file(STRINGS ${highway_INCLUDEDIR}/hwy/detect_targets.h definitions REGEX "^#define HWY_")
foreach(target IN LISTS unused_targets)
  if(definitions MATCHES "#define HWY_${target} ")
    string(APPEND disabled "|HWY_${target}")
  endif()
endforeach()
target_compile_definitions(PkgConfig::highway INTERFACE "HWY_DISABLED_TARGETS=(${disabled})")
