// Whether the Highway target being compiled converts fp16 in hardware. It is included once for each
// target, so it has no guard.
//
// Where the processor cannot, Highway 1.0.3 emulates the conversion wrongly: it truncates, and it
// loses infinities. Those targets use small_floats.h.
#undef ANEROID_NATIVE_HALF
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
#define ANEROID_NATIVE_HALF 1
#else
#define ANEROID_NATIVE_HALF 0
#endif
