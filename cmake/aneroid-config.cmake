# What find_package(aneroid) reads. The library is static, so its users link what it links.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(ZLIB)
find_dependency(fmt)
find_dependency(PkgConfig)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(photos REQUIRED IMPORTED_TARGET libexif libpng libturbojpeg)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)

include(${CMAKE_CURRENT_LIST_DIR}/aneroid-targets.cmake)
