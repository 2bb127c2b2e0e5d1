# Loaded by products.py, so that the kernels and PyTorch are timed in one process, and by models.py.
add_library(kernel_benchmark MODULE products.cpp machine.cpp)
target_link_libraries(kernel_benchmark PRIVATE aneroid_kernels PkgConfig::highway)
set_target_properties(kernel_benchmark PROPERTIES PREFIX "" SUFFIX ".so")

add_executable(forecast_times forecast_times.cpp)
target_link_libraries(forecast_times PRIVATE aneroid_ane aneroid_formats)
