# The kernels know nothing of the IR, so they build, test and benchmark on their own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(aneroid_kernels STATIC ${sources})
target_link_libraries(aneroid_kernels PUBLIC aneroid_support PRIVATE PkgConfig::highway)
target_compile_options(aneroid_kernels PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
