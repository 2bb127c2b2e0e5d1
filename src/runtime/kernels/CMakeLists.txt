# The kernels know nothing of the IR, so they build, test and benchmark on their own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(aneroid_kernels STATIC ${sources})
target_link_libraries(aneroid_kernels PUBLIC aneroid_support PkgConfig::highway)

# Every target costs a compilation. These stay: AVX-512, AVX2, SSE4, NEON and the portable one.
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
target_compile_definitions(aneroid_kernels PRIVATE "HWY_DISABLED_TARGETS=(${disabled})")
target_compile_options(aneroid_kernels PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
