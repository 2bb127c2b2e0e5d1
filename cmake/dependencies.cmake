# Every library comes from the system's packages; scripts/setup installs them.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)
find_program(FLATC flatc REQUIRED)

# Declares a library that is used through its headers alone.
function(aneroid_header_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${name}::headers INTERFACE IMPORTED)
  target_include_directories(${name}::headers INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

aneroid_header_library(protozero protozero/pbf_reader.hpp)
aneroid_header_library(flatbuffers flatbuffers/flatbuffers.h)
aneroid_header_library(xxhash xxhash.h)
